import sys

import uvloop

from benchmarks.console import console
from benchmarks.deciding import peers, shapes, sizes
from benchmarks.languages import sdks
from benchmarks.large_events import large
from benchmarks.limits import limits
from benchmarks.log_search import search
from benchmarks.scaling import overload, replicas
from benchmarks.shadows import shadows
from benchmarks.starting import commands
from benchmarks.tracing import tracing

PARTS = {
    part.__name__: part
    for part in (
        peers,
        limits,
        shapes,
        shadows,
        sizes,
        large,
        sdks,
        replicas,
        overload,
        tracing,
        commands,
        console,
        search,
    )
}

for name in sys.argv[1:] or PARTS:
    print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
    uvloop.run(PARTS[name]())
