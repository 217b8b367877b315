"""Prompt injections from AgentDojo (Debenedetti and others, ETH Zurich and Invariant Labs; MIT licence)."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / ".tools" / "agentdojo"))
