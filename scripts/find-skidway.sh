# shellcheck shell=bash
# Sourced. Sets $skidway to $SKIDWAY, or else this checkout's newest build, or else the one on the PATH.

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
    echo "${0##*/}: there is no skidway binary: run 'cargo build --release' in $root" >&2
    exit 1
fi
