apiVersion: v2
name: skidway
description: A log broker that speaks Kafka's protocol
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [kafka, broker, streaming]
