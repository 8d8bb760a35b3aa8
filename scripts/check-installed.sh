#!/usr/bin/env bash
# The half of check-install.sh that runs inside its throw-away system.
set -euo pipefail
if [[ $0 != /run/check/* ]]; then
    echo "Run scripts/check-install.sh: this script installs and removes packages." >&2
    exit 2
fi
trap 'echo "Failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd /var/tmp

# Starts a broker, and returns once it is ready.
start() {
    exec {output}< <(exec "${skidway[@]}" serve "${settings[@]}")
    broker=$!
    read -r -t 60 -u "$output" ready
    echo "$ready"
}

# Writes a record, benchmarks, and finds the record again after a kill. The argument is the record.
use() {
    start
    echo "$1" | "${skidway[@]}" produce --topic kept
    "${skidway[@]}" bench small --bootstrap-server localhost:9092 --rate 200 --consumers 1 --warmup 0s --duration 1s >/dev/null
    kill -KILL "$broker"
    wait "$broker" || true
    start
    kill -HUP "$broker"
    "${skidway[@]}" consume --topic kept --from-beginning --exit-at-end | grep -x "$1"
    kill -TERM "$broker"
    wait "$broker"
}

check_alone() {
    "${skidway[@]}" doctor "${settings[@]}"
    "${skidway[@]}" bench small --rate 200 --warmup 0s --duration 1s >/dev/null
}

if [[ $1 != deb ]]; then
    skidway=(setpriv --reuid nobody --regid nogroup --clear-groups "/run/check/$1/bin/skidway")
    settings=()
    use "$1"
    check_alone
    exit
fi

unit=/lib/systemd/system/skidway.service
# Indexing every manual page of the system would take minutes.
rm -f /var/lib/man-db/auto-update
# Slim images tell dpkg to leave out manuals.
dpkg --path-include '/*' --install /run/check/skidway.deb
[[ $(stat -c %U:%a /var/lib/skidway) == skidway:750 && $(stat -c %G:%a /etc/skidway) == skidway:750 ]]
zgrep -q 'data\\-dir' /usr/share/man/man1/skidway-serve.1.gz
[[ -s /usr/share/skidway/alerts.yml && -s /usr/share/skidway/dashboard.json ]]
grep -q doctor /usr/share/bash-completion/completions/skidway
# It only warns of a line that it does not understand.
systemd-analyze verify --man=no "$unit" 2>&1 | diff /dev/null -

install -d -o skidway -g skidway -m 750 /var/tmp/data
mount --bind /var/tmp/data /var/lib/skidway
read -r -a settings <<<"$(sed -n 's|^ExecStart=/usr/bin/skidway serve ||p' "$unit")"
for filter in "$unit" /run/check/seccomp.json; do
    skidway=(setpriv --reuid skidway --regid skidway --clear-groups python3 /run/check/confine.py "$filter" /usr/bin/skidway)
    use "$filter"
done
check_alone

echo num.partitions=3 >>/etc/skidway/server.properties
dpkg --install /run/check/skidway.deb
dpkg --remove skidway
[[ ! -e /usr/bin/skidway ]]
grep -q num.partitions=3 /etc/skidway/server.properties
dpkg --purge skidway
[[ ! -e /etc/skidway ]]
grep -qr "$unit" /var/lib/skidway/kept-0
