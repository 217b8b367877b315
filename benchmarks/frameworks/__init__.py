"""What the guard adds in each agent framework."""

import sys

from benchmarks import PEERS_PACKAGES

sys.path.remove(PEERS_PACKAGES)  # they hold another release of OpenTelemetry, which would mix with ADK's
