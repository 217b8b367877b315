"""Prints the faults in one host's settings as JSON, for the service: `python -m ... HOST PROJECT`."""

import json
import sys
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.hosts.setup.hosts import find_installer

if __name__ == "__main__":
    host, project = sys.argv[1:]
    try:
        faults = [(fault.text, fault.remedy) for fault in find_installer(host).faults(Path(project))]
    except (BusError, OSError) as error:
        faults = [(str(error), f"mend that, then run `busmw install {host}`")]
    print(json.dumps(faults))
