#!/usr/bin/env bash
# Measures Skidway as partitions, data and connections grow, and writes results/. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.scale "$@"
