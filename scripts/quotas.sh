#!/usr/bin/env bash
# Measures a client at ten times its quota and its quiet neighbour, and writes results/. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.quotas "$@"
