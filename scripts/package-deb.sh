#!/usr/bin/env bash
# Builds target/deb/skidway_VERSION_ARCHITECTURE.deb and prints its path. Needs dpkg-dev.
#
#   scripts/package-deb.sh           from a release build
#   scripts/package-deb.sh BINARY    from a binary that is already built
set -euo pipefail
binary=${1:+$(realpath -e -- "$1")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

if [[ -z $binary ]]; then
    cargo build --locked --release --bin skidway --target-dir target
    binary=$PWD/target/release/skidway
fi
version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-Skidway} <${DEBEMAIL:-root@localhost}>"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/skidway
share=$root/usr/share

install -D -s "$binary" "$root/usr/bin/skidway"
install -D -m 644 -t "$root/etc/skidway" packaging/server.properties
install -D -m 644 -t "$root/lib/systemd/system" packaging/skidway.service
install -D -m 644 -t "$share/doc/skidway" CHANGELOG.md docs/*.md
install -D -m 644 -t "$share/skidway" packaging/monitoring/{alerts.yml,dashboard.json}
install -m 644 LICENSE "$share/doc/skidway/copyright"
"$binary" man "$share/man/man1"
gzip -9n "$share"/man/man1/*.1
completions() {
    "$binary" completions "$1" | install -D -m 644 /dev/stdin "$share/$2"
}
completions bash bash-completion/completions/skidway
completions fish fish/vendor_completions.d/skidway.fish
completions zsh zsh/vendor-completions/_skidway

install -D -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
echo /etc/skidway/server.properties >"$root/DEBIAN/conffiles"
(cd "$root" && find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums)
# dpkg-shlibdeps insists on a source package's layout.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O debian/skidway/usr/bin/skidway)
# With a tilde, a release candidate sorts before its release.
cat >"$root/DEBIAN/control" <<CONTROL
Package: skidway
Version: ${version/-/\~}
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, init-system-helpers, passwd, procps
Section: net
Priority: optional
Description: log broker that speaks Kafka's protocol
 Skidway serves Kafka's clients and writes Kafka's files, on a thread-per-core
 io_uring engine. The same program holds its command-line tools and a benchmark.
CONTROL

package=$PWD/target/deb/skidway_${version}_$architecture.deb
mkdir -p target/deb
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$package" >&2
echo "$package"
