#!/usr/bin/env bash
# Installs Skidway in a throw-away copy of this Debian system, and uses it there as a plain user.
# Needs root or sudo, for the namespaces. The real system is not changed.
#
#   scripts/check-install.sh [--debug] [git] [crate] [deb]    all three ways, unless some are named
#
# `git` installs the last commit. With SKIDWAY_BIN set, `deb` packages that binary and builds nothing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

profile=release
if [[ ${1:-} == --debug ]]; then
    profile=dev
    shift
fi
(($#)) || set -- git crate deb

mkdir -p target/tmp
work=$(mktemp -d "$PWD/target/tmp/install.XXXXXX")
as_root=()
((EUID == 0)) || as_root=(sudo)
trap '"${as_root[@]}" rm -rf "$work"' EXIT
chmod 755 "$work"
cp scripts/{confine.py,check-installed.sh} packaging/docker/seccomp.json "$work"

# The ways share a target directory, so that dependencies are built once.
cargo_flags=(--locked --profile "$profile" --target-dir "$PWD/target")

for way in "$@"; do
    case $way in
    git)
        cargo install "${cargo_flags[@]}" --root "$work/git" --git "file://$PWD" --rev "$(git rev-parse HEAD)" skidway
        ;;
    crate)
        cargo package --locked --allow-dirty --no-verify --target-dir "$work/cargo"
        mkdir "$work/source"
        # Fresh times, or Cargo may take an earlier build for this one.
        tar -xmf "$work"/cargo/package/skidway-*.crate -C "$work/source" --strip-components 1
        test -s "$work/source/LICENSE"
        cargo install "${cargo_flags[@]}" --root "$work/crate" --path "$work/source"
        rm -r "$work/source"
        ;;
    deb)
        [[ -n ${SKIDWAY_BIN:-} ]] || cargo build "${cargo_flags[@]}" --bin skidway
        package=$(scripts/package-deb.sh "${SKIDWAY_BIN:-target/${profile/dev/debug}/skidway}")
        cp "$package" "$work/skidway.deb"
        ;;
    *)
        echo "Usage: scripts/check-install.sh [--debug] [git] [crate] [deb]" >&2
        exit 2
        ;;
    esac
    "${as_root[@]}" unshare --mount --net --pid --fork --kill-child bash -euo pipefail -s "$work" "$way" <<'ENTER'
work=$1 root=$1/layers/root
mkdir -p "$work/layers"
mount -t tmpfs layers "$work/layers"
mkdir "$work"/layers/{upper,scratch,root}
mount -t overlay system -o "lowerdir=/,upperdir=$work/layers/upper,workdir=$work/layers/scratch" "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind -o ro /sys "$root/sys"
# An empty /run keeps the package's scripts from this machine's systemd. The checkout is hidden too.
mkdir -p "$root$PWD"
mount -t tmpfs checkout "$root$PWD"
mount -t tmpfs run "$root/run"
mkdir "$root/run/check"
mount --bind "$work" "$root/run/check"
# Direct I/O needs a real disk.
install -d -m 1777 "$work/disk-$2"
mount --bind "$work/disk-$2" "$root/var/tmp"
ip link set lo up
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot "$root" bash /run/check/check-installed.sh "$2" </dev/null
ENTER
    echo "Installed from $way: it serves and benchmarks."
done
