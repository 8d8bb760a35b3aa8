//! A blocking Kafka-protocol client.
