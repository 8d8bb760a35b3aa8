#!/bin/sh
# The image's command. Testcontainers and many compose files call it by Kafka's name for it.
exec /usr/bin/skidway serve --container "$@"
