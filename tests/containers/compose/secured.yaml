# Three brokers whose separate controllers have been removed, with TLS and passwords given as apache/kafka takes them.
x-common: &common
  CLUSTER_ID: c2tpZHdheS10aHJlZS0wMQ
  KAFKA_PROCESS_ROLES: broker
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
  KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
  KAFKA_NUM_PARTITIONS: 3
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  KAFKA_LOG_DIRS: /tmp/kraft-combined-logs
  KAFKA_LISTENERS: INSIDE://:19092,SASL_SSL://:9092
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,INSIDE:SASL_SSL,SASL_SSL:SASL_SSL
  KAFKA_SSL_KEYSTORE_FILENAME: keystore.p12
  KAFKA_SSL_KEYSTORE_CREDENTIALS: password
  KAFKA_SSL_KEY_CREDENTIALS: password
  KAFKA_SSL_TRUSTSTORE_FILENAME: authority.crt
  KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
  KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
  KAFKA_OPTS: -Djava.security.auth.login.config=/etc/kafka/secrets/jaas.conf

services:
  kafka-1:
    image: localhost/skidway
    hostname: kafka-1
    container_name: kafka-1
    ports:
      - "19092:9092"
    volumes:
      - ./secrets:/etc/kafka/secrets
    environment:
      <<: *common
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka-1:19092,SASL_SSL://localhost:19092

  kafka-2:
    image: localhost/skidway
    hostname: kafka-2
    container_name: kafka-2
    ports:
      - "29092:9092"
    volumes:
      - ./secrets:/etc/kafka/secrets
    environment:
      <<: *common
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka-2:19092,SASL_SSL://localhost:29092

  kafka-3:
    image: localhost/skidway
    hostname: kafka-3
    container_name: kafka-3
    ports:
      - "39092:9092"
    volumes:
      - ./secrets:/etc/kafka/secrets
    environment:
      <<: *common
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka-3:19092,SASL_SSL://localhost:39092
