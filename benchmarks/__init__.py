"""Run with `make bench`, or one part with `python -m benchmarks PART`."""

import sys
from pathlib import Path

# The peers' packages stay out of the environment: nats-py imports aiohttp if it can, which slows every command.
PEERS_PACKAGES = str(Path(__file__).parents[1] / ".tools" / "bench")
sys.path.append(PEERS_PACKAGES)
