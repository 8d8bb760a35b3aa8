# Three nodes with both roles, as they are commonly written for apache/kafka.
x-common: &common
  CLUSTER_ID: c2tpZHdheS10aHJlZS0wMQ
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
  KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
  KAFKA_NUM_PARTITIONS: 3
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  KAFKA_LOG_DIRS: /tmp/kraft-combined-logs
  KAFKA_LISTENERS: PLAINTEXT://:19092,CONTROLLER://:9093,PLAINTEXT_HOST://:9092
  KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT

services:
  kafka-1:
    image: localhost/skidway
    hostname: kafka-1
    container_name: kafka-1
    ports:
      - "19092:9092"
    environment:
      <<: *common
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:19092,PLAINTEXT_HOST://localhost:19092

  kafka-2:
    image: localhost/skidway
    hostname: kafka-2
    container_name: kafka-2
    ports:
      - "29092:9092"
    environment:
      <<: *common
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:19092,PLAINTEXT_HOST://localhost:29092

  kafka-3:
    image: localhost/skidway
    hostname: kafka-3
    container_name: kafka-3
    ports:
      - "39092:9092"
    environment:
      <<: *common
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:19092,PLAINTEXT_HOST://localhost:39092
