#!/usr/bin/env bash
# Measures the size of __consumer_offsets and the restart time, before and after a cleaning. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.offsets "$@"
