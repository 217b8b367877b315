"""Noticing edits. Polling sees what change notifications miss: swapped links, network and container mounts."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from bus_middleware.errors import PolicyError
from bus_middleware.policy.loading import Policy, Stamp, load_policy, stamp

POLL_SECONDS = 0.1


async def watch_policy(policy: Policy) -> AsyncIterator[Policy | PolicyError]:
    """The policy again after each edit since it was loaded, or what is wrong with the edit."""
    loaded = previous = policy.stamps
    while True:
        await asyncio.sleep(POLL_SECONDS)
        current = {path: stamp(path) for path in loaded}
        # Half a file can be a valid policy that checks less, so it must hold still for one poll.
        if current != loaded and current == previous:
            change: Policy | PolicyError
            read: dict[Path, Stamp] = {}
            try:
                with_trusted = policy.trusted is not None
                change = await asyncio.to_thread(load_policy, policy.path, with_trusted=with_trusted, stamps=read)
            except PolicyError as error:
                change = error
            except Exception as error:  # whatever a library raises, later edits must still be seen
                change = PolicyError(f"{policy.path}: {type(error).__name__}: {error}")
            loaded = read if isinstance(change, Policy) else current | read
            yield change
        previous = current
