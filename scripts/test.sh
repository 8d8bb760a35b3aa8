#!/usr/bin/env bash
# Installs what the tests need and runs them all, on a debug build. docs/testing.md says what they are.
#
#   scripts/test.sh                        all but the ecosystem
#   scripts/test.sh rust|clients|differential|containers|soaks
#                                          one part; further arguments go to cargo test or pytest
#   scripts/test.sh ecosystem              MirrorMaker, Debezium and a schema registry, which run only when named
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR=$PWD/target
export SKIDWAY_BIN=$PWD/target/debug/skidway
export PYTHONPYCACHEPREFIX=$PWD/target/pycache
# Or else each of the many Python processes would compile the standard library again.
unset PYTHONDONTWRITEBYTECODE

part=${1:-all}
shift || true
if [[ ! $part =~ ^(all|rust|clients|differential|containers|soaks|ecosystem)$ ]]; then
    echo "Usage: scripts/test.sh [rust|clients|differential|containers|soaks|ecosystem] [ARGS...]" >&2
    exit 2
fi

if [[ $part =~ all|rust ]]; then
    cargo test --locked --no-run
    # The unit tests mostly compute and the broker tests mostly wait, so they share the cores.
    nice cargo test --locked --lib "$@" >target/unit-tests.log 2>&1 &
    unit_tests=$!
    status=0
    for host in auto portable; do
        RUST_TEST_THREADS=$(($(nproc) + 1)) SKIDWAY_IO=$host cargo test --locked --test broker "$@" || status=$?
    done
    wait "$unit_tests" || status=$?
    cat target/unit-tests.log
    ((status == 0))
fi

if [[ $part != rust ]]; then
    scripts/install-test-tools.sh
    # The binary as `cargo test` builds it; a plain `cargo build` would compile dependencies again.
    cargo build --locked --quiet --bins --test broker
fi

if [[ $part =~ all|clients ]]; then
    # More workers than cores, because the tests mostly wait. A file stays with one worker, and so do its fixtures.
    target/venv/bin/pytest --config-file scripts/pyproject.toml --rootdir . --numprocesses 3 --dist loadfile \
        --no-loadscope-reorder tests/clients "$@"
fi

if [[ $part =~ all|differential ]]; then
    target/venv/bin/pytest --config-file scripts/pyproject.toml --rootdir . tests/differential "$@"
fi

if [[ $part =~ all|containers ]]; then
    as_root=()
    ((EUID == 0)) || as_root=(sudo env "PATH=$PATH" "SKIDWAY_BIN=$SKIDWAY_BIN" PYTHONDONTWRITEBYTECODE=1)
    "${as_root[@]}" target/venv/bin/pytest --config-file scripts/pyproject.toml --rootdir . tests/containers "$@"
fi

if [[ $part == ecosystem ]]; then
    scripts/install-ecosystem.sh
    target/ecosystem/venv/bin/pytest --config-file scripts/pyproject.toml --rootdir . tests/ecosystem "$@"
fi

if [[ $part =~ all|soaks ]]; then
    # The limit is loose because a shared machine's disk can pause for a long time.
    scripts/soak.sh stall --runs 6 --seconds 1 --limit-ms 3000
    scripts/soak.sh crash --kills 15
    scripts/soak.sh full-disk --size-mib 96 --reserve-mib 16
    scripts/soak.sh small-box --seconds 10
    scripts/soak.sh cluster --seed 1
fi
