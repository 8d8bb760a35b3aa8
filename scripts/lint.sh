#!/usr/bin/env bash
# Checks the format of every language here, and runs its linter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# This also compiles the Java, with warnings as errors. It mostly waits for downloads, so it runs beside
# clippy, which needs only the C compiler from it.
command -v cc >/dev/null || scripts/install-test-tools.sh
scripts/install-test-tools.sh &
installing=$!

files() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
# The fuzz targets only call `src/fuzzing`, so libFuzzer need not be built to check them.
cargo fmt --check --manifest-path fuzz/Cargo.toml
cargo clippy --locked --lib -- --cfg fuzzing -D warnings

wait "$installing"
files '*.sh' .ci/run packaging/deb | xargs -0 shellcheck --external-sources

files '*.py' | xargs -0 target/venv/bin/ruff format --config scripts/pyproject.toml --check
files '*.py' | xargs -0 target/venv/bin/ruff check --config scripts/pyproject.toml
files '*.py' ':!tests' | xargs -0 target/venv/bin/mypy --config-file scripts/pyproject.toml

files '*.go' | xargs -0 gofmt -d | diff /dev/null -
go vet -C tests/clients/drivers/go ./...

NODE_PATH=target/node/node_modules target/node/node_modules/.bin/eslint --max-warnings 0 \
    --config tests/clients/drivers/kafkajs/eslint.config.js tests/clients/drivers/kafkajs
