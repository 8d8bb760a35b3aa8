#!/usr/bin/env bash
# Runs a soak: stall, crash, full-disk, small-box, cluster or causes. See --help. It tests $SKIDWAY_BIN, or else a release build.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

"$root/scripts/install-test-tools.sh"
if [[ -z ${SKIDWAY_BIN:-} ]]; then
    cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$root/target"
    export SKIDWAY_BIN=$root/target/release/skidway
fi
unset PYTHONDONTWRITEBYTECODE
PYTHONPATH=$root/scripts PYTHONPYCACHEPREFIX=$root/target/pycache exec "$root/target/venv/bin/python" -m soak "$@"
