"""The programs that are run around Kafka, each on Skidway. docs/tools.md says what they show."""
