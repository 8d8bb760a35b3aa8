#!/usr/bin/env bash
# The half of check-systemd.sh that runs inside the booted system. The argument says which boot this is.
set -euo pipefail
if [[ $0 != /opt/check/* ]]; then
    echo "Run scripts/check-systemd.sh: this script installs and removes packages." >&2
    exit 2
fi
trap 'echo "Failed at line $LINENO: $BASH_COMMAND"; journalctl --unit skidway --lines 30; exit 1' ERR
set -o errtrace
cd /opt/check

readonly SETTINGS=/etc/skidway/server.properties
readonly DROP_IN=/etc/systemd/system/skidway.service.d/override.conf

step() {
    echo "== $*"
}

# `set -e` passes over a command behind `!`.
fails() {
    if "$@"; then
        echo "This should have failed: $*"
        return 1
    fi
}

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

property() {
    systemctl show skidway --value --property "$1"
}

has() {
    [[ $(property "$1") == "$2" ]]
}

# Whether the run with this invocation id logged this text.
logged() {
    [[ $(journalctl --output cat "_SYSTEMD_INVOCATION_ID=$1") == *"$2"* ]]
}

# Runs a command, which must make the running broker stop cleanly.
stopping() {
    local run
    run=$(property InvocationID)
    "$@"
    eventually logged "$run" "shut down cleanly"
}

# Gives the unit these lines in place of any earlier ones, as `systemctl edit` would.
edit_unit() {
    printf '%s\n' "$@" | install -D -m 644 /dev/stdin "$DROP_IN"
    systemctl daemon-reload
}

# The broker must have every record so far, and take one more. It gets no time to become ready.
serves() {
    has StatusText Serving
    echo "$1" | skidway produce --topic kept --message-send-max-retries 5
    echo "$1" >>acknowledged
    skidway consume --topic kept --from-beginning --exit-at-end | diff acknowledged -
}

# The metrics must name this host, and the kernel must agree.
runs_on() {
    local admin rings
    exec {admin}<>/dev/tcp/127.0.0.1/9644
    printf 'GET /metrics HTTP/1.0\r\n\r\n' >&"$admin"
    grep "^skidway_info{.*io=\"$1\"" <&"$admin"
    exec {admin}>&-
    rings=$(find "/proc/$(property MainPID)/fd" -lname '*io_uring*' 2>/dev/null || true)
    [[ $1 == uring && $rings || $1 == portable && ! $rings ]]
}

use_key() {
    cat "$1.key" "$1.crt" | install -g skidway -m 640 /dev/stdin /etc/skidway/node.pem
}

shows_certificate() {
    skidway topics --list --bootstrap-server 127.0.0.1:9094 --command-property security.protocol=SSL \
        --command-property "ssl.truststore.location=$PWD/$1.crt" >/dev/null
}

first_boot() {
    local pid

    step "Installing starts nothing"
    dpkg --install old.deb
    has ActiveState inactive
    has UnitFileState disabled

    step "It serves as installed, without privileges"
    systemctl start skidway
    serves started
    pid=$(property MainPID)
    [[ $(ps -o user= -p "$pid") == skidway ]]
    grep -qx 'CapBnd:\s*0*' "/proc/$pid/status"
    [[ -z $(find /var/lib/skidway -perm /o=rwx ! -type l) ]]

    step "An upgrade restarts it, and keeps its records and settings"
    echo num.partitions=3 >>"$SETTINGS"
    stopping dpkg --force-confold --install new.deb
    [[ $(property MainPID) != "$pid" && $(readlink "/proc/$(property MainPID)/exe") == /usr/bin/skidway ]]
    has NeedDaemonReload no
    serves upgraded
    skidway topics --create --topic wide
    [[ $(skidway topics --describe --topic wide) == *"PartitionCount: 3"* ]]

    step "The unit allows io_uring"
    runs_on uring

    step "Where io_uring is denied, the portable host serves the same records"
    edit_unit '[Service]' 'SystemCallFilter=~io_uring_setup'
    stopping systemctl restart skidway
    runs_on portable
    serves portable
    edit_unit

    step "A reload takes a new certificate, and a bad one stops nothing"
    use_key first
    printf '%s\n' listeners=PLAINTEXT://127.0.0.1:9092,SSL://127.0.0.1:9094 \
        ssl.keystore.location=/etc/skidway/node.pem >>"$SETTINGS"
    stopping systemctl restart skidway
    pid=$(property MainPID)
    shows_certificate first
    use_key second
    fails shows_certificate second
    systemctl reload skidway
    eventually shows_certificate second
    echo "not a key" >/etc/skidway/node.pem
    systemctl reload skidway
    eventually logged "$(property InvocationID)" node.pem
    shows_certificate second
    use_key second
    has MainPID "$pid"
    serves reloaded

    step "After a kill, systemd starts it again"
    kill -KILL "$pid"
    eventually has NRestarts 1
    eventually has ActiveState active
    serves killed

    step "Stopping is clean, and an upgrade starts no stopped broker"
    stopping systemctl stop skidway
    has Result success
    dpkg --install new.deb
    has ActiveState inactive
    cp "$SETTINGS" working.properties

    step "Another data directory is refused by name, until the unit allows it"
    install -d -o skidway -g skidway /srv/skidway
    echo log.dirs=/srv/skidway >>"$SETTINGS"
    fails systemctl start skidway
    eventually logged "$(property InvocationID)" /srv/skidway
    systemctl stop skidway
    edit_unit '[Unit]' RequiresMountsFor=/srv/skidway '[Service]' ReadWritePaths=/srv/skidway
    systemctl start skidway
    [[ -s /srv/skidway/meta.properties ]]
    stopping systemctl stop skidway

    step "A node outwaits systemd's timeout for its quorum, and holds up neither an upgrade nor a stop"
    find /srv/skidway -mindepth 1 -delete
    echo controller.quorum.voters=0@127.0.0.1:9093,1@127.0.0.1:9193,2@127.0.0.1:9293 >>"$SETTINGS"
    edit_unit '[Service]' ReadWritePaths=/srv/skidway TimeoutStartSec=10 Restart=no
    systemctl start --no-block skidway
    eventually has StatusText "Waiting for the quorum"
    pid=$(property MainPID)
    timeout 90 dpkg --install new.deb
    has ActiveState activating
    has StatusText "Waiting for the quorum"
    fails has MainPID "$pid"
    timeout 60 systemctl stop skidway
    has Result success
    edit_unit
    cp working.properties "$SETTINGS"

    step "It is enabled, and runs as the machine shuts down"
    systemctl enable --now skidway
    serves enabled
    property InvocationID >last-run
}

second_boot() {
    step "It stopped cleanly with the machine, and has started with it"
    logged "$(<last-run)" "shut down cleanly"
    serves booted
    runs_on uring

    step "Removing stops it, and keeps the settings"
    stopping dpkg --remove skidway
    has MainPID 0
    [[ ! -e /usr/bin/skidway ]]
    cmp working.properties "$SETTINGS"

    step "Purging leaves the data, and no setting or unit"
    rm -r /etc/skidway/node.pem "${DROP_IN%/*}"
    dpkg --purge skidway
    [[ ! -e /etc/skidway && -z $(find /etc/systemd -name 'skidway*') ]]
    has LoadState not-found

    step "A new installation finds every record"
    dpkg --install new.deb
    has UnitFileState disabled
    systemctl start skidway
    serves "installed again"
    stopping dpkg --purge skidway
}

"$1_boot"
touch "$1.passed"
