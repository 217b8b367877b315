"""usage: python -m chaos --help"""

import argparse
import shutil
import signal
import sys
import tempfile
from itertools import islice
from pathlib import Path
from random import Random
from time import monotonic, sleep

from bus_middleware.cli.common import run
from chaos import audit, disk, promises
from chaos.faults import FAULTS, Fault, deal
from chaos.promises import Episode, Evidence, Promise
from chaos.world import HOSTS, World
from tests.support import PATIENCE_S, Machine


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m chaos", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults, their order and the calls")
    parser.add_argument("--faults", type=int, default=100, help="how many faults")
    parser.add_argument("--decisions", type=int, default=1_000_000, help="calls go on until this many are decided")
    parser.add_argument("--rate", type=int, default=1800, help="calls a second")
    parser.add_argument("--minutes", type=float, default=15, help="a run that needs longer fails")
    parser.add_argument("--spare-s", type=float, default=0, help="added to each limit on time, for a busy machine")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT", help="the kinds")
    parser.add_argument("--skip", nargs="+", choices=FAULTS, default=[], metavar="FAULT", help="kinds to leave out")
    parser.add_argument("--on-failure", choices=["block", "skip"], default="block", help="skip must break a promise")
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be 1 or more")
    options.only = [name for name in options.only if name not in options.skip]
    if not options.only:
        parser.error("--skip leaves no fault")
    return options


def endure(world: World, fault: Fault, rng: Random) -> Episode:
    marks = {host: len(notes) for host, notes in world.notes.items()}
    start = monotonic()
    may_refuse = (*fault.may_refuse, *(fault.strike(world, rng) or ()))
    healed = monotonic()
    trouble = world.settle()
    notes = {host: world.notes[host][mark:] for host, mark in marks.items()}
    return Episode(fault, may_refuse, start, monotonic(), notes, monotonic() - healed, trouble, world.memory())


def describe(episode: Episode) -> str:
    notes = episode.of()
    late_s = max((note.late_s for note in notes), default=0)
    line = (
        f"{episode.fault.name:<19} recovered in {episode.recovery_s:4.1f} s, "
        f"slowest call {promises.slowest(notes):.2f} s (hosts ran {late_s:.2f} s late)"
    )
    for host, own in episode.notes.items():
        if refused := [note for note in own if note.good_refused]:
            line += f", {host} refused {sum(note.good_refused for note in refused)}"
            line += "" if host in episode.may_refuse else f" NEEDLESSLY ({refused[0].reason})"
    return line


def play(world: World, options: argparse.Namespace) -> list[Promise]:
    start, seen, rng = monotonic(), Evidence(), Random(options.seed)
    end = start + options.minutes * 60
    world.open(options.rate, options.seed)
    print(f"    {monotonic() - start:4.0f} s  started", flush=True)
    for number, fault in enumerate(list(islice(deal(options.only, rng), options.faults)), 1):
        seen.episodes.append(episode := endure(world, fault, Random(f"{options.seed}-{number}")))
        print(f"{number:3} {monotonic() - start:4.0f} s  {describe(episode)}", flush=True)
        if episode.trouble or monotonic() > end:
            break
    while world.decided() < options.decisions and monotonic() < end and not seen.episodes[-1].trouble:
        sleep(0.2)

    approver = world.approver
    approver.stopping = world.limited.stopping = True
    for host in HOSTS:
        assert world.parts[host].stop() == 0, f"the {host} host did not stop cleanly"
    approver.join(2 * PATIENCE_S)
    assert approver.lost is not None, "the approvals could not be looked up"
    world.limited.join(PATIENCE_S)
    seen.limited, seen.losses = world.limited.calls, world.limited.losses
    decided = world.decided()
    seen.notes = [note for notes in world.notes.values() for note in notes]
    seen.approvals, seen.approvals_lost = len(approver.asked), approver.lost
    seen.wrong = [*approver.wrong, *world.wrong]
    seen.audit = audit.compare(run(audit.read_log()), {host: world.verdicts_file(host) for host in HOSTS})
    complete = decided >= options.decisions and len(seen.episodes) == options.faults
    size = f"{decided:,} decisions and {len(seen.episodes)} faults in {monotonic() - start:.0f} s, seed {options.seed}"
    return [*promises.judge(seen, options.spare_s), Promise("the whole run", complete, size)]


def main() -> int:
    options = parse()
    disk.enter_own_namespace()
    folder = Path(tempfile.mkdtemp(prefix="busmw-chaos-"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        with Machine(folder) as machine:
            verdicts = play(World(machine, options.on_failure, options.seed), options)
    except AssertionError as error:
        verdicts = [Promise("the whole run", False, str(error))]
    finally:
        for store in folder.glob("store-*"):
            disk.remove(store)
    print()
    for name, kept, figure in verdicts:
        print(f"{'kept' if kept else 'BROKEN':<7}{name:<46}{figure}")
    if all(promise.kept for promise in verdicts):
        shutil.rmtree(folder)
        return 0
    print(f"\nEach process's output is in {folder}")
    return 1


sys.exit(main())
