"""Sends the same requests to Skidway and to Apache Kafka, and compares the answers. See docs/testing.md."""
