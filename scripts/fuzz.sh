#!/usr/bin/env bash
# Runs the fuzz targets side by side under libFuzzer. Needs a C++ compiler, and no nightly Rust.
set -euo pipefail

readonly TARGETS=(request batch segment index journal)

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/target/fuzz
report=${SKIDWAY_FUZZ_REPORT:-$root/results/fuzz.json}
seconds=${1:-600}
host=$(rustc -vV | sed -n 's/^host: //p')

if [[ $# -gt 1 || ! $seconds =~ ^([1-9][0-9]*|--build)$ ]]; then
    cat <<USAGE
Usage: scripts/fuzz.sh [SECONDS | --build]

Runs each of the targets (${TARGETS[*]}) for SECONDS, 600 by default, and
writes results/fuzz.json, or \$SKIDWAY_FUZZ_REPORT. Exits with 1 if one of them finds a fault.
--build only builds them. Corpora, logs and failing inputs stay in target/fuzz. To replay an input:

  target/fuzz/$host/release/TARGET FILE
USAGE
    [[ $seconds == -h || $seconds == --help ]] && exit 0
    exit 2
fi

build() {
    local flags=(--cfg fuzzing -C passes=sancov-module)
    for option in level=4 inline-8bit-counters pc-table trace-compares; do
        flags+=(-C "llvm-args=-sanitizer-coverage-$option")
    done
    # Fuzz the very versions that the broker is built with.
    cp "$root/Cargo.lock" "$root/fuzz/Cargo.lock"
    # Naming the target keeps the flags away from build scripts.
    RUSTFLAGS="${flags[*]}" cargo build --release --manifest-path "$root/fuzz/Cargo.toml" \
        --target "$host" --target-dir "$work"
}

fuzz() {
    local target=$1 end=$((SECONDS + seconds)) inputs=-1
    # A broker that is killed in the simulation frees nothing, so its process is renewed.
    [[ $target =~ request|batch ]] || inputs=4000
    while ((SECONDS < end)); do
        nice -n 19 "$work/$host/release/$target" "$work/corpus/$target" -runs="$inputs" \
            -max_total_time=$((end - SECONDS + 1)) -max_len=2048 -timeout=300 \
            -malloc_limit_mb=512 -print_final_stats=1 -artifact_prefix="$work/findings/$target/" ||
            return
    done
}

run() {
    local target=$1 TIMEFORMAT='%1R %1U %1S'
    mkdir -p "$work/corpus/$target" "$work/findings/$target"
    { time fuzz "$target" >"$work/$target.log" 2>&1; } 2>"$work/$target.time"
}

executions() {
    awk '/number_of_executed_units:/ { sum += $2 } END { printf "%d", sum }' "$work/$1.log"
}

# Prints the number that last follows a label in a target's log.
figure() {
    local found
    found=$(sed -nE "s/.*$2 *([0-9]+).*/\\1/p" "$work/$1.log" | tail -n 1)
    echo "${found:-0}"
}

describe() {
    local target=$1 wall cpu
    read -r wall cpu < <(awk 'END { print $1, $2 + $3 }' "$work/$target.time")
    printf '    "%s": {"wall_seconds": %s, "cpu_seconds": %s, "executions": %s, ' \
        "$target" "$wall" "$cpu" "$(executions "$target")"
    printf '"runs": %s, ' "$(grep -c number_of_executed_units: "$work/$target.log")"
    printf '"edges_covered": %s, "corpus_inputs": %s, "findings": %s}' \
        "$(figure "$target" cov:)" "$(figure "$target" corp:)" "${findings[$target]}"
}

summarise() {
    local target total=0 faults=0 cpu
    for target in "${TARGETS[@]}"; do
        total=$((total + $(executions "$target")))
        faults=$((faults + findings[$target]))
    done
    cpu=$(awk '{ sum += $2 + $3 } END { printf "%d", sum }' "$work"/*.time)
    printf '%s targets for %s s each: %s executions in %s CPU seconds, and %s found a fault' \
        "${#TARGETS[@]}" "$seconds" "$total" "$cpu" "$faults"
}

commit=$(git -C "$root" describe --always --dirty 2>/dev/null || echo unknown)
build
[[ $seconds == --build ]] && exit 0
declare -A jobs findings
for target in "${TARGETS[@]}"; do
    run "$target" &
    jobs[$target]=$!
done
status=0
for target in "${TARGETS[@]}"; do
    findings[$target]=0
    if ! wait "${jobs[$target]}"; then
        findings[$target]=1 status=1
        echo "fuzz.sh: $target found a fault; see $work/$target.log" >&2
    fi
done

mkdir -p "$(dirname "$report")"
{
    printf '{\n  "summary": "%s",\n' "$(summarise)"
    printf '  "command": "scripts/fuzz.sh %s",\n  "commit": "%s",\n' "$seconds" "$commit"
    printf '  "date": "%s",\n  "cores": %s,\n  "targets": {\n' "$(date -u +%F)" "$(nproc)"
    separator=
    for target in "${TARGETS[@]}"; do
        printf '%s%s' "$separator" "$(describe "$target")"
        separator=$',\n'
    done
    printf '\n  }\n}\n'
} | tee "$report"
exit "$status"
