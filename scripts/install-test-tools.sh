#!/usr/bin/env bash
# Installs what the client tests, the container tests and the soaks need. All but Debian's packages goes under target/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Each program, and the Debian package that has it.
declare -rA PACKAGES=(
    [aardvark-dns]=aardvark-dns
    [buildah]=buildah
    [busybox]=busybox
    [cc]=build-essential
    [dpkg-shlibdeps]=dpkg-dev
    [ip]=iproute2
    [iptables]=iptables
    [javac]=default-jdk-headless
    [kcat]=kcat
    [mkfs.ext4]=e2fsprogs
    [mvn]=maven
    [nc]=netcat-openbsd
    [netavark]=netavark
    [nft]=nftables
    [node]=nodejs
    [npm]=npm
    [openssl]=openssl
    [podman]=podman
    [prometheus]=prometheus
    [ps]=procps
    [python3]=python3
    [runc]=runc
    [setpriv]=util-linux
    [shellcheck]=shellcheck
    [systemd-analyze]=systemd
)

missing=()
for program in "${!PACKAGES[@]}"; do
    PATH=$PATH:/usr/sbin:/usr/lib/podman command -v "$program" >/dev/null || missing+=("${PACKAGES[$program]}")
done
command -v aarch64-linux-gnu-gcc >/dev/null || missing+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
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
    echo "Install Go 1.21 or later: two of the tested clients are written in it." >&2
    exit 1
fi

readonly DRIVERS=tests/clients/drivers

install_python() {
    cmp -s scripts/requirements.txt target/venv/requirements.txt && return
    python3 -m venv --clear target/venv
    target/venv/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement scripts/requirements.txt
    cp scripts/requirements.txt target/venv/
}

install_node() {
    cmp -s "$DRIVERS"/kafkajs/package-lock.json target/node/installed.json && return
    cp "$DRIVERS"/kafkajs/package{,-lock}.json target/node/
    npm ci --prefix target/node --ignore-scripts --no-audit --no-fund --loglevel error >/dev/null
    cp target/node/{package-lock,installed}.json
}

build_go() {
    go build -C "$DRIVERS"/go -buildvcs=false -ldflags=-s -o "$PWD/target/drivers/" ./...
}

build_java() {
    local classpath
    classpath=$(scripts/kafka.sh classpath)
    [[ -e target/drivers/Driver.class && -z $(find "$DRIVERS"/java -newer target/drivers/Driver.class) ]] && return
    cp -r "$DRIVERS"/java/META-INF target/drivers/
    # Kafka's jars name others that Maven leaves out, which is all that the path check would say.
    javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-path -Werror -proc:none -cp "$classpath" -d target/drivers \
        "$DRIVERS"/java/*.java
}

# Debian has no Helm, and its Compose is the retired one.
install_helm_and_compose() {
    PATH=$PATH:target/container-tools/bin type helm docker-compose &>/dev/null && return
    if ! command -v micromamba >/dev/null; then
        echo "Install helm and docker-compose, or micromamba, which can fetch them." >&2
        return 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/target/container-tools" --channel conda-forge \
        kubernetes-helm=4 docker-compose=5 >/dev/null
}

build_testcontainers() {
    local source=tests/containers/testcontainers out=$PWD/target/testcontainers
    [[ -e $out/StartKafka.class && -z $(find "$source" -newer "$out/StartKafka.class") ]] && return
    rm -rf "$out"
    mvn --batch-mode --quiet --file "$source/pom.xml" dependency:copy-dependencies -DoutputDirectory="$out" \
        -DmarkersDirectory="$out" >&2
    javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-classfile -Werror -proc:none -cp "$out/*" -d "$out" "$source"/*.java
}

# Side by side, because each spends much of its time downloading.
mkdir -p target/drivers target/node
install_python &
steps=($!)
install_node &
steps+=($!)
build_go &
steps+=($!)
# One after the other, since two Mavens must not fill one repository at once.
{
    build_java
    build_testcontainers
} &
steps+=($!)
install_helm_and_compose &
steps+=($!)
status=0
for step in "${steps[@]}"; do
    wait "$step" || status=$?
done
((status == 0))
