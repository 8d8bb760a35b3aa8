#!/usr/bin/env bash
# Runs whole clusters on simulated time. docs/simulation.md says what they do and what is checked.
#
#   scripts/simulate.sh [--seed N] [--seeds COUNT] [--trace]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

RUSTFLAGS="--cfg simulation" exec cargo run --locked --quiet --profile simulation -- "$@"
