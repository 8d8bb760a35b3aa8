#!/usr/bin/env bash
# `skidway topics` under the name that Kafka's tutorials use.
set -euo pipefail

# shellcheck source=scripts/find-skidway.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/find-skidway.sh"
exec "$skidway" topics "$@"
