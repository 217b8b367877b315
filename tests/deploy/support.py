from pathlib import Path

ROOT = Path(__file__).parents[2]
NGINX = ["nginx", "-g", "master_process off;"]
"""As one process, so that killing it leaves no worker behind."""
