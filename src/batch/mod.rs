//! Kafka's v2 record batch: its layout, its checks and its codecs.
