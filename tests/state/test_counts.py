import asyncio
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.protocol.codec import pack
from bus_middleware.state import window
from bus_middleware.state.counts import Counts
from bus_middleware.state.session import SessionRecords
from bus_middleware.state.window import Window
from bus_middleware.storage.store import MemoryStore

SPAN = 100


async def add(counts, store, limit, event_id, now):
    return await counts.add(await SessionRecords.open(store, None), "count", limit, event_id, now, now)


async def stored(store):
    return {key: (await store.get(key))[0]["data"] for key in await store.keys("shared")}


steps = st.lists(
    st.tuples(
        st.sampled_from([0, 0, 1, 2, 5, 40]),
        st.sampled_from(["new", "new", "new", "new", "again", "refuse"]),
        st.integers(1, 30),
        st.booleans(),
    ),
    min_size=30,
    max_size=90,
)


@settings(max_examples=40)
@given(steps, st.integers(1, 25), st.sampled_from(["calls", "sum", "streak"]))
async def test_two_services_admit_what_a_full_history_would(steps, most, kind):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window, "CHUNK", 3)
        patch.setattr(window, "_SPARE", 100 if kind == "streak" and most % 2 else 2)
        store, history, now = MemoryStore(), [], 0
        services = Counts(store), Counts(store)
        for number, (gap, action, size, other) in enumerate(steps):
            now += gap
            recent = [event for event in history if event[1] > now - SPAN]
            if action == "new" or not recent:
                amount, label = Decimal(size) / 10 if kind == "sum" else 1, "ab"[size > 28]
                limit = Window(most, SPAN, label if kind == "streak" else None, str(amount) if kind == "sum" else None)
                while any(event[2].streak != limit.streak for event in recent):
                    recent.pop(0)
                fits = amount + sum(Decimal(event[2].amount or 1) for event in recent) <= most
                room = await add(services[other], store, limit, str(number), now)
                assert (room.retry_ms == 0) == fits
                if fits:
                    history.append((str(number), now, limit))
                elif kind != "sum" and len(recent) == most:
                    assert room.retry_ms == recent[0][1] + SPAN - now
            elif action == "again":
                event_id, at, limit = recent[size % len(recent)] if kind != "streak" else recent[-1]
                assert not (await add(services[other], store, limit, event_id, at)).retry_ms
            elif kind != "streak" or most % 2:
                history.remove(event := recent[size % len(recent)])
                for service in services:
                    await service.uncount({"ids": [event[0]]})
        records = await stored(store)
        assert {f"shared.chunk.{each}" for each in window.chunk_ids(records.pop("shared.count", []))} == set(records)


async def test_a_large_count_stays_a_small_record_and_is_exact_for_a_service_that_starts_late():
    store, limit = MemoryStore(), Window(3000, 10**6)
    counts = Counts(store)
    for start in range(0, 2999, 100):
        await asyncio.gather(*(add(counts, store, limit, str(n), n) for n in range(start, min(start + 100, 2999))))
    assert len(pack((await stored(store))["shared.count"])) < 3000
    late = Counts(store)
    assert [(await add(late, store, limit, name, 3000)).retry_ms for name in "ab"] == [0, 10**6 - 3000]
    assert not (await add(late, store, limit, "7", 7)).retry_ms


async def test_a_count_that_arrives_after_its_refusal_adds_nothing():
    store = MemoryStore()
    counts = Counts(store)
    await counts.uncount({"ids": ["late"]})
    await add(counts, store, Window(1, SPAN), "late", 0)
    assert not (await add(Counts(store), store, Window(1, SPAN), "next", 1)).retry_ms


async def test_a_count_that_was_stored_as_plain_hits_still_holds():
    store = MemoryStore()
    hits = [[f"event{number}", number, None] for number in range(500)]
    await store.swap("shared.count", {"format": 1, "after": None, "data": hits}, 0)
    counts = Counts(store)
    assert [(await add(counts, store, Window(501, 1000), name, 600)).retry_ms for name in "ab"] == [0, 400]
