#!/usr/bin/env bash
# Measures producers' p99 before and while a new node takes its share at the default throttle. See --help.
set -euo pipefail
PYTHONPATH=$(dirname "$(realpath "${BASH_SOURCE[0]}")") exec python3 -B -m benchmarks.filling "$@"
