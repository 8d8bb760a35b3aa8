#!/usr/bin/env bash
# `skidway topics` under the name that Kafka's tutorials use.
# Runs $SKIDWAY, or else this checkout's newest build, or else the skidway on the PATH.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
target=${CARGO_TARGET_DIR:-$root/target}

skidway=${SKIDWAY:-}
if [[ -z $skidway ]]; then
    for build in "$target/release/skidway" "$target/debug/skidway"; do
        if [[ -x $build && $build -nt $skidway ]]; then
            skidway=$build
        fi
    done
fi
if [[ -z $skidway ]] && ! skidway=$(command -v skidway); then
    echo "kafka-topics.sh: there is no skidway binary: run 'cargo build --release' in $root" >&2
    exit 1
fi
exec "$skidway" topics "$@"
