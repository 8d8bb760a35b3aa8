#!/usr/bin/env bash
# Apache Kafka, as the oracle for tests and the peer for benchmarks. Needs Java 17 and Maven.
set -euo pipefail

readonly KAFKA_VERSION=4.4.0
readonly LOG4J_VERSION=2.25.5

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
home=${SKIDWAY_KAFKA_DIR:-$root/target/kafka-$KAFKA_VERSION}

declare -rA TOOLS=(
    [acls]=AclCommand
    [broker-api-versions]=BrokerApiVersionsCommand
    [cluster]=ClusterTool
    [configs]=ConfigCommand
    [console-consumer]=consumer.ConsoleConsumer
    [console-producer]=ConsoleProducer
    [console-share-consumer]=consumer.ConsoleShareConsumer
    [consumer-groups]=consumer.group.ConsumerGroupCommand
    [consumer-perf-test]=ConsumerPerformance
    [delete-records]=DeleteRecordsCommand
    [dump-log]=DumpLogSegments
    [e2e-latency]=EndToEndLatency
    [get-offsets]=GetOffsetShell
    [leader-election]=LeaderElectionCommand
    [log-dirs]=LogDirsCommand
    [features]=FeatureCommand
    [metadata-quorum]=MetadataQuorumCommand
    [producer-perf-test]=ProducerPerformance
    [reassign-partitions]=reassign.ReassignPartitionsCommand
    [share-consumer-perf-test]=ShareConsumerPerformance
    [share-groups]=consumer.group.ShareGroupCommand
    [streams-groups]=streams.StreamsGroupCommand
    [topics]=TopicCommand
    [transactions]=TransactionsCommand
    [verifiable-consumer]=VerifiableConsumer
    [verifiable-producer]=VerifiableProducer
)

usage() {
    cat <<USAGE
Usage: scripts/kafka.sh COMMAND

  fetch                   Download Apache Kafka $KAFKA_VERSION. Every other command does so when it must.
  classpath               Print its class path.
  start --data-dir DIR [--port 9092] [--controller-port PORT+1] [--cluster-id ID] [--override KEY=VALUE]...
                          Run one node on 127.0.0.1. This process becomes the JVM.
  class NAME [ARGS...]    Run any main class.
  TOOL [ARGS...]          Run kafka-TOOL.sh, where TOOL is one of:
$(printf '%s\n' "${!TOOLS[@]}" | sort | xargs | fold -sw 70 | sed 's/^/                          /')

Environment:
  SKIDWAY_KAFKA_DIR       Where the download is kept (target/kafka-$KAFKA_VERSION).
  KAFKA_OPTS              JVM options, in place of the defaults.
  KAFKA_LOG_LEVEL         How much goes to stderr (warn).
  CLASSPATH               Added to the class path.
USAGE
}

fail() {
    echo "kafka.sh: $*" >&2
    exit 2
}

dependency() {
    echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"
}

# `libs` appears whole or not at all, and callers that race wait for one download.
fetch() (
    [[ -d $home/libs ]] && exit
    command -v mvn >/dev/null || fail "Maven is needed to download Kafka: install the package maven"
    mkdir -p "$home"
    exec 9>"$home/lock"
    flock 9
    [[ -d $home/libs ]] && exit
    echo "kafka.sh: downloading Apache Kafka $KAFKA_VERSION into $home" >&2
    cat >"$home/pom.xml" <<POM
<project>
<modelVersion>4.0.0</modelVersion>
<groupId>skidway</groupId><artifactId>kafka-peer</artifactId><version>1</version>
<dependencies>
$(dependency org.apache.kafka kafka_2.13 $KAFKA_VERSION)
$(dependency org.apache.kafka kafka-tools $KAFKA_VERSION)
$(dependency org.apache.kafka kafka-streams $KAFKA_VERSION)
$(dependency org.apache.kafka connect-runtime $KAFKA_VERSION)
$(dependency org.apache.logging.log4j log4j-slf4j-impl $LOG4J_VERSION)
</dependencies>
</project>
POM
    rm -rf "$home/partial"
    mvn --batch-mode --quiet --file "$home/pom.xml" dependency:copy-dependencies -DoutputDirectory=partial >&2
    mv "$home/partial" "$home/libs"
)

# Sets `java_command`, given the JVM options to use when KAFKA_OPTS has none.
prepare_java() {
    local options
    read -ra options <<<"${KAFKA_OPTS:-$1}"
    fetch
    java_command=(java "${options[@]}" "-Dlog4j2.configurationFile=$root/scripts/kafka-log4j2.properties"
        -cp "$home/libs/*${CLASSPATH:+:$CLASSPATH}")
}

run_class() {
    # A tool spends most of its life starting: this saves a third of that.
    local quick=(-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote
        -Dlog4j2.provider=org.apache.logging.log4j.simple.internal.SimpleProvider
        "-Dorg.apache.logging.log4j.simplelog.level=${KAFKA_LOG_LEVEL:-warn}")
    # Tools end before the optimising compiler pays off. The two that measure need it.
    case $1 in
        *Performance | *Latency) prepare_java "-Xmx512m" ;;
        *) prepare_java "-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${quick[*]}" ;;
    esac
    exec "${java_command[@]}" "$@"
}

start() {
    local data_dir='' port=9092 controller_port='' cluster_id='' overrides=()
    while (($#)); do
        (($# >= 2)) || fail "$1 needs a value"
        case $1 in
            --data-dir) data_dir=$2 ;;
            --port) port=$2 ;;
            --controller-port) controller_port=$2 ;;
            --cluster-id) cluster_id=$2 ;;
            --override) overrides+=("$2") ;;
            *) fail "start has no option $1" ;;
        esac
        shift 2
    done
    [[ -n $data_dir ]] || fail "start needs --data-dir"
    [[ $port$controller_port =~ ^[0-9]+$ ]] || fail "a port is a number"
    controller_port=${controller_port:-$((port + 1))}
    mkdir -p "$data_dir"
    data_dir=$(realpath "$data_dir")

    # Kafka ignores plain files in its data directory. Of two equal keys, the later one wins.
    local settings=$data_dir/server.properties
    printf '%s\n' \
        process.roles=broker,controller \
        node.id=0 \
        "log.dirs=$data_dir" \
        "listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port" \
        "controller.quorum.voters=0@127.0.0.1:$controller_port" \
        controller.listener.names=CONTROLLER \
        offsets.topic.replication.factor=1 \
        share.coordinator.state.topic.replication.factor=1 \
        share.coordinator.state.topic.min.isr=1 \
        transaction.state.log.replication.factor=1 \
        transaction.state.log.min.isr=1 \
        "${overrides[@]}" >"$settings"

    if [[ ! -e $data_dir/meta.properties ]]; then
        cluster_id=${cluster_id:-$(head -c 16 /dev/urandom | base64 | tr '+/' '-_' | tr -d =)}
        (run_class kafka.tools.StorageTool format "--cluster-id=$cluster_id" --config "$settings") >&2
    fi
    # The collector is set as in Kafka's own start script.
    prepare_java "-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35"
    exec "${java_command[@]}" kafka.Kafka "$settings"
}

command=${1:-help}
shift || true
case $command in
    help | -h | --help) usage ;;
    fetch) fetch ;;
    classpath)
        fetch
        echo "$home/libs/*"
        ;;
    start) start "$@" ;;
    class) run_class "${1:?class needs a name}" "${@:2}" ;;
    *)
        [[ -v TOOLS[$command] ]] || fail "no command or tool is called '$command'; see scripts/kafka.sh --help"
        run_class "org.apache.kafka.tools.${TOOLS[$command]}" "$@"
        ;;
esac
