#!/usr/bin/env bash
# Builds the container image localhost/skidway:VERSION, also tagged latest, and prints that name. It pulls nothing.
# Needs buildah, busybox and netcat-openbsd. IMAGE gives another name than localhost/skidway.
#
#   scripts/package-image.sh           from a release build
#   scripts/package-image.sh BINARY    from a binary that is already built
set -euo pipefail
binary=${1:+$(realpath -e -- "$1")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! command -v buildah >/dev/null; then
    echo "Install buildah, or else run: docker build -f packaging/docker/Dockerfile -t skidway ." >&2
    exit 1
fi
if [[ -z $binary ]]; then
    cargo build --locked --release --bin skidway --target-dir target
    binary=$PWD/target/release/skidway
fi
version=$("$binary" --version | cut -d' ' -f2)
image=${IMAGE:-localhost/skidway}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
packaging/docker/assemble.sh "$binary" "$work/files"

# The Dockerfile's last stage. Only Docker's format has a place for the health check.
tac packaging/docker/Dockerfile | sed -n '0,/^FROM /p' | tac >"$work/Dockerfile"
buildah build --quiet --format docker --build-context "files=$work/files" \
    --label "org.opencontainers.image.version=$version" --tag "$image:$version" --tag "$image:latest" "$work" >&2
echo "$image:$version"
