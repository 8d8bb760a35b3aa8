#!/usr/bin/env bash
# Measures the size of __consumer_offsets and the restart time, before and after a cleaning.
# Builds the release binary, unless SKIDWAY_BIN names one. See --help.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -z ${SKIDWAY_BIN:-} && ${1:-} != --help ]]; then
    cargo build --release --locked --manifest-path "$root/Cargo.toml"
    export SKIDWAY_BIN=$root/target/release/skidway
fi
exec python3 -B "$root/scripts/offsets_restart.py" "$@"
