#!/usr/bin/env bash
# Boots a minimal copy of this distribution twice, and takes the package and its unit through their life there.
#
#   scripts/check-systemd.sh PACKAGE.deb [OLDER.deb]
#
# It upgrades from OLDER.deb, or else from the same package under a lower version. It needs root, debootstrap,
# systemd-container and openssl. The booted system has no network but its own loopback.
set -euo pipefail

if (($# < 1 || $# > 2)); then
    sed -n '2,7s/^# \?//p' "${BASH_SOURCE[0]}" >&2
    exit 2
fi
if ((EUID != 0)); then
    echo "Run this as root: it boots a container." >&2
    exit 2
fi
package=$(realpath -e -- "$1")
older=${2:+$(realpath -e -- "$2")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

# The package depends on the C library that it was built with.
# shellcheck source=/dev/null
suite=$(source /etc/os-release && echo "$VERSION_CODENAME")
pristine=$PWD/target/systemd/$suite
if [[ ! -d $pristine ]]; then
    rm -rf --one-file-system "$pristine.partial"
    mkdir -p "$pristine.partial"
    unshare --mount debootstrap --variant=minbase --include=systemd,procps "$suite" "$pristine.partial"
    rm -f "$pristine.partial"/var/cache/apt/archives/*.deb
    mv "$pristine.partial" "$pristine"
fi

work=$(mktemp -d "$PWD/target/systemd/run.XXXXXX")
root=$work/root
nspawn=(systemd-nspawn --quiet --register=no --private-network --console=pipe --link-journal=no --directory "$root")
groups=()
clean_up() {
    for group in "${groups[@]}"; do
        find "$group" -depth -type d -delete
    done
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

# Without systemd on this machine, nothing else gives the container a control group, or removes it.
if [[ ! -d /run/systemd/system ]]; then
    nspawn+=(--keep-unit)
    # Where there are two hierarchies, nspawn uses the same path in both.
    path=$(sed -n 's/^0:://p' /proc/self/cgroup)/skidway-${work##*/}
    for hierarchy in /sys/fs/cgroup{,/unified,/systemd}; do
        if [[ -e $hierarchy/cgroup.procs ]]; then
            mkdir -p "$hierarchy$path"
            groups+=("$hierarchy$path")
        fi
    done
fi

cp -a "$pristine" "$root"
echo "127.0.0.1 localhost" >"$root/etc/hosts"
check=$root/opt/check
install -D -t "$check" scripts/check-booted.sh
cp "$package" "$check/new.deb"
if [[ $older ]]; then
    cp "$older" "$check/old.deb"
else
    dpkg-deb --raw-extract "$package" "$work/older"
    sed -i '/^Version:/s/$/~older/' "$work/older/DEBIAN/control"
    dpkg-deb --root-owner-group -Znone --build "$work/older" "$check/old.deb" >/dev/null
fi
for name in first second; do
    openssl req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$name" \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$check/$name.key" -out "$check/$name.crt" 2>/dev/null
done
cat >"$root/etc/systemd/system/check@.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
ExecStart=/opt/check/check-booted.sh %i
StandardOutput=append:/opt/check/%i.log
UNIT

for boot in first second; do
    status=0
    (
        for group in "${groups[@]}"; do
            echo "$BASHPID" >"$group/cgroup.procs"
        done
        exec timeout --kill-after 30 600 "${nspawn[@]}" --boot "systemd.wants=check@$boot.service"
    ) </dev/null >"$work/console" 2>&1 || status=$?
    if ! cat "$check/$boot.log" || [[ $status != 0 || ! -e $check/$boot.passed ]]; then
        ((status == 0)) || cat "$work/console" >&2
        echo "The $boot boot FAILED." >&2
        exit 1
    fi
done
echo "The package and its unit work under $(chroot "$root" systemctl --version | sed -n 1p)."
