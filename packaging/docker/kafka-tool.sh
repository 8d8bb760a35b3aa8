#!/bin/sh
# Linked under the names of Kafka's tools, which health checks and set-up jobs run inside the container.
case ${0##*/} in
kafka-acls.sh) set -- acls "$@" ;;
kafka-broker-api-versions.sh) set -- cluster api-versions "$@" ;;
kafka-cluster.sh) set -- cluster "$@" ;;
kafka-configs.sh) set -- configs "$@" ;;
kafka-console-consumer.sh) set -- consume "$@" ;;
kafka-console-producer.sh) set -- produce "$@" ;;
kafka-consumer-groups.sh) set -- groups "$@" ;;
kafka-dump-log.sh) set -- dump "$@" ;;
kafka-metadata-quorum.sh)
    # `skidway cluster` shows what either kind of `describe` does. Kafka's tool succeeds while a node is down.
    for word; do
        shift
        case $word in
        describe | --status | --replication) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    set -- cluster status --quorum-only "$@"
    ;;
kafka-topics.sh) set -- topics "$@" ;;
esac
exec /usr/bin/skidway "$@"
