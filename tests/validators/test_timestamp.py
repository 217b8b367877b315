import pytest

from tests.policy.support import GITHUB_TOKEN, NOW, judge

SECONDS = int(NOW.timestamp())
MS = SECONDS * 1000
DAY = 86_400_000


@pytest.mark.parametrize(
    "value",
    [MS, MS + 0.5, str(MS), MS - 180 * DAY, MS + 180 * DAY, "2026-12-31", "2027-01-02 17:00:00.123+0800", None],
)
async def test_a_time_near_now_passes_in_any_spelling(tmp_path, value):
    assert await judge(tmp_path, "timestamp", {"fields": ["at"]}, {"at": value})


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (MS - 365 * DAY, f"v: at is 2026-01-02T09:00Z, 365 days ago; now is 2027-01-02T09:00Z. Did you mean {MS}?"),
        ("2025-12-31T08:00+08:00", "Did you mean 2026-12-31T08:00+08:00?"),
        (SECONDS, f"is in seconds, not milliseconds. Did you mean {MS}?"),
        (str(MS * 1000), f"is in microseconds, not milliseconds. Did you mean {MS}?"),
        (SECONDS - 365 * 86_400, f"is in seconds, not milliseconds, and in the wrong year. Did you mean {MS}?"),
        (MS + 180 * DAY + 1, "180 days from now"),
        (0, "Send a time at most 180d before now and 180d after."),
        *((odd, "is not a time") for odd in ("", "tomorrow", "01/02/2027", "2027-02-30", True, [MS], {}, 1e300, 2**63)),
    ],
)
async def test_a_refusal_says_what_is_wrong_and_what_was_likely_meant(tmp_path, value, reason):
    assert reason in (await judge(tmp_path, "timestamp", {"fields": ["at"]}, {"at": value})).reason


async def test_each_wrong_row_is_named_and_rows_sent_as_text_are_refused(tmp_path):
    options = {"fields": ["rows.*.at"], "unit": "s"}
    reason = (await judge(tmp_path, "timestamp", options, {"rows": [{"at": 1}, {"at": SECONDS}, {"at": MS}]})).reason
    assert ["rows[0]" in reason, "rows[1]" in reason, "rows[2]" in reason] == [True, False, True]
    assert "rows is text" in (await judge(tmp_path, "timestamp", options, {"rows": "[]"})).reason


async def test_past_the_limit_of_rows_the_call_is_refused(tmp_path):
    assert await judge(tmp_path, "timestamp", {"fields": ["at.*"]}, {"at": [MS] * 50_000})
    assert "past the limit" in (await judge(tmp_path, "timestamp", {"fields": ["at.*"]}, {"at": [MS] * 50_001})).reason


async def test_a_bare_date_is_its_midnight_and_a_bare_time_is_in_the_given_zone(tmp_path):
    options = {"fields": ["at"], "past": "1m", "future": "730d"}
    assert "9 hours ago" in (await judge(tmp_path, "timestamp", options, {"at": "2027-01-02"})).reason
    assert await judge(tmp_path, "timestamp", options, {"at": "2027-01-02T15:00"})
    verdict = await judge(tmp_path, "timestamp", options | {"timezone": "Asia/Shanghai"}, {"at": "2027-01-02T15:00"})
    assert "2 hours ago" in verdict.reason
    assert "Did you mean" not in verdict.reason


@pytest.mark.parametrize("value", [{"day": "never"}, "no object"])
async def test_a_reason_is_not_cut_inside_a_secret(tmp_path, value):
    for padding in range(160, 300, 15):
        params = {f"{'.' * padding} {GITHUB_TOKEN}": value}
        assert GITHUB_TOKEN[:12] not in (await judge(tmp_path, "timestamp", {"fields": "*.day"}, params)).reason
