#!/usr/bin/env bash
# Installs what tests/ecosystem needs beyond scripts/install-test-tools.sh. All but PostgreSQL goes under target/ecosystem.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly MIRROR_MAKER=4.3.1 LOG4J=2.25.5 DEBEZIUM=3.7.1.Final APICURIO=3.3.3
readonly OUT=$PWD/target/ecosystem

if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, which fetches the Java that Apicurio Registry needs." >&2
    exit 1
fi
if ! compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null; then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends postgresql
fi

maven() {
    MAVEN_OPTS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' mvn --batch-mode --quiet "$@" >&2
}

# Copies each GROUP:ARTIFACT:VERSION, and all that it needs, to the directory that is named first.
jars() {
    local directory=$OUT/$1 coordinates group artifact version
    shift
    mkdir -p "$directory"
    {
        echo '<project><modelVersion>4.0.0</modelVersion>'
        echo '<groupId>skidway</groupId><artifactId>ecosystem</artifactId><version>1</version><dependencies>'
        for coordinates; do
            IFS=: read -r group artifact version <<<"$coordinates"
            echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
        done
        echo '</dependencies></project>'
    } >"$directory/pom.xml"
    maven --file "$directory/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=libs
}

cmp -s scripts/install-ecosystem.sh "$OUT/installed" && exit
rm -rf "$OUT"

jars mirror-maker "org.apache.kafka:connect-mirror:$MIRROR_MAKER" "org.apache.logging.log4j:log4j-slf4j-impl:$LOG4J"
jars debezium "io.debezium:debezium-connector-postgres:$DEBEZIUM"

maven dependency:copy "-Dartifact=io.apicurio:apicurio-registry-app:$APICURIO:tar.gz:all" "-DoutputDirectory=$OUT"
mkdir "$OUT/apicurio"
tar --extract --file "$OUT"/apicurio-*.tar.gz --directory "$OUT/apicurio"
rm "$OUT"/apicurio-*.tar.gz
# Apicurio needs a newer Java than Debian 12 has.
micromamba create --quiet --yes --prefix "$OUT/java" --channel conda-forge openjdk=21 >/dev/null

python3 -m venv "$OUT/venv"
"$OUT/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --constraint scripts/requirements.txt \
    pytest 'confluent-kafka[avro]'

cp scripts/install-ecosystem.sh "$OUT/installed"
