"""The chaos run's check of `limit` finds what is wrong, and nothing else."""

import pytest

from chaos.windows import Call, Limit, over_limit, refused_with_room

TWO_IN_TEN = Limit("mail", 2, 10)


def call(start, outcome="allowed", took=0.01, agent="a"):
    return Call(TWO_IN_TEN, agent, start, start + took, outcome)


@pytest.mark.parametrize(
    ("last", "losses", "is_over"),
    [
        (call(9), [], True),
        (call(10.5), [], False),
        (call(9, took=2), [], False),
        (call(9, agent="b"), [], False),
        (call(9, "at limit"), [], False),
        (call(9), [5], False),
        (call(9), [-5, 20], True),
    ],
)
def test_a_third_call_is_over_the_limit_only_if_it_surely_shares_the_window(last, losses, is_over):
    assert list(over_limit([last, call(0), call(1)], losses)) == [last] * is_over


@pytest.mark.parametrize(
    ("second", "has_room"),
    [
        (call(16), False),
        (call(5), True),
        (call(5, took=6), False),
        (call(21), True),
        (call(16, agent="b"), True),
        (call(16, "failed"), False),
    ],
)
def test_a_refusal_needs_two_calls_that_may_hold_a_place(second, has_room):
    refused = call(20, "at limit")
    assert list(refused_with_room([call(15), second, refused])) == [refused] * has_room
