#!/usr/bin/env bash
# Measures Skidway and Apache Kafka side by side, and writes results/. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.compare "$@"
