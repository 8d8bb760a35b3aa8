#!/usr/bin/env bash
# Checks that Skidway compiles for 64-bit Arm. scripts/install-test-tools.sh installs the C compiler for that.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly TARGET=aarch64-unknown-linux-gnu

[[ -d $(rustc --print target-libdir --target "$TARGET") ]] || rustup target add "$TARGET"
# A directory of its own, so that it holds no lock that another build waits for.
cargo check --locked --quiet --target "$TARGET" --target-dir target/aarch64
