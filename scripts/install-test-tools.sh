#!/usr/bin/env bash
# Installs what the client tests and the soaks need. All but Debian's packages goes under target/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Each program, and the Debian package that has it.
declare -rA PACKAGES=(
    [cc]=build-essential
    [dpkg-shlibdeps]=dpkg-dev
    [ip]=iproute2
    [javac]=default-jdk-headless
    [kcat]=kcat
    [mkfs.ext4]=e2fsprogs
    [mvn]=maven
    [nft]=nftables
    [openssl]=openssl
    [prometheus]=prometheus
    [ps]=procps
    [python3]=python3
    [setpriv]=util-linux
    [shellcheck]=shellcheck
    [systemd-analyze]=systemd
)

missing=()
for program in "${!PACKAGES[@]}"; do
    PATH=$PATH:/usr/sbin command -v "$program" >/dev/null || missing+=("${PACKAGES[$program]}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
if ((${#missing[@]})); then
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's equivalent of these Debian packages: ${missing[*]}" >&2
        exit 1
    fi
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}"
fi
if ! command -v go >/dev/null; then
    echo "Install Go 1.21 or later: one of the tested clients is written in it." >&2
    exit 1
fi

if ! cmp -s scripts/requirements.txt target/venv/requirements.txt; then
    python3 -m venv --clear target/venv
    target/venv/bin/pip install --quiet --disable-pip-version-check --requirement scripts/requirements.txt
    cp scripts/requirements.txt target/venv/
fi

mkdir -p target/drivers
go build -C tests/clients/drivers/franz-go -buildvcs=false -o "$PWD/target/drivers/franz-go"
classpath=$(scripts/kafka.sh classpath)
if [[ tests/clients/drivers/Driver.java -nt target/drivers/Driver.class ]]; then
    # Kafka's jars name others that Maven leaves out, which is all that the path check would say.
    javac -Xlint:all,-path -Werror -proc:none -cp "$classpath" -d target/drivers tests/clients/drivers/Driver.java
fi
