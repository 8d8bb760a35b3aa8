#!/usr/bin/env bash
# Measures three nodes of Skidway and three of Apache Kafka side by side, and writes results/. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.compare_cluster "$@"
