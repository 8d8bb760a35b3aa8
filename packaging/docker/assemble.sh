#!/usr/bin/env bash
# Puts the image's files into a new directory: packaging/docker/assemble.sh BINARY DIRECTORY
#
# Beside the binary and its libraries come this machine's bash, BusyBox and nc. Testcontainers starts a broker
# through the first two, and the health checks of compose files use all three.
set -euo pipefail
binary=$1 root=$2
here=$(dirname "${BASH_SOURCE[0]}")
umask 022

for program in busybox nc strip; do
    if ! command -v "$program" >/dev/null; then
        echo "The image needs $program: install the packages binutils, busybox and netcat-openbsd." >&2
        exit 1
    fi
done

mkdir "$root"
install -D -s "$binary" "$root/usr/bin/skidway"
ln -s usr/bin "$root/bin"
for program in bash busybox nc; do
    install "$(command -v "$program")" "$root/usr/bin/$program"
done
for applet in $(busybox --list); do
    [[ -e $root/usr/bin/$applet ]] || ln -s busybox "$root/usr/bin/$applet"
done

# ldd fails for a program that is linked statically.
mapfile -t libraries < <(
    { ldd "$root"/usr/bin/{skidway,bash,busybox,nc} || true; } | grep -oP '\s\K/\S+(?= \(0x)' | sort -u
)
for library in "${libraries[@]}"; do
    install -D "$library" "$root$library"
    # Before version 2.34, the C library loads these to look up names.
    if [[ $library == */libc.so.* ]]; then
        find "${library%/*}/" -maxdepth 1 \( -name libnss_dns.so.2 -o -name libnss_files.so.2 \) \
            -exec install -t "$root${library%/*}" {} +
    fi
done

install -D -m 644 "$here/../../LICENSE" "$root/usr/share/doc/skidway/copyright"
for file in /etc/ssl/certs/ca-certificates.crt \
    /usr/share/doc/{bash,busybox,ca-certificates,netcat-openbsd,libbsd0,libc6,libgcc-s1,libmd0,libtinfo6}/copyright; do
    [[ ! -e $file ]] || install -D -m 644 "$file" "$root$file"
done

install -D "$here/run.sh" "$root/etc/kafka/docker/run"
install -D "$here/kafka-tool.sh" "$root/usr/libexec/kafka-tool"
mkdir -p "$root"/{etc/kafka/secrets,mnt/shared/config,opt/kafka/bin}
grep -oP '^kafka-[a-z-]+\.sh' "$here/kafka-tool.sh" | while read -r tool; do
    ln -s /usr/libexec/kafka-tool "$root/opt/kafka/bin/$tool"
done

printf '%s\n' root:x:0:0::/:/bin/sh appuser:x:1000:1000::/tmp:/bin/bash >"$root/etc/passwd"
printf '%s\n' root:x:0: appuser:x:1000: >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
# Open to any user. A new volume takes on the mode of the directory that it covers.
install -d -m 1777 "$root"/{opt/kafka,tmp{,/kafka-logs,/kraft-combined-logs},var/lib/{kafka{,/data},skidway}}
