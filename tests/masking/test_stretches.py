"""Passing over what is not suspect saves work, and hides nothing."""

import pytest

from bus_middleware.masking import MASK, Masker
from tests.masking.test_masking import noise

KEY, VALUE = "ghp_" + noise(36), noise(40)


@pytest.mark.parametrize("place", [0, 126, 127, 128, 255, 298])
def test_a_secret_is_masked_at_any_place_in_a_long_container(place):
    def among(*items):
        return [*["x"] * place, *items, *["y"] * (298 - place)]

    def as_dict(items):
        return {f"k{index}": item for index, item in enumerate(items)}

    masker = Masker()
    for given, masked in [
        (among("--client-secret", VALUE), among("--client-secret", MASK)),
        (among({"client_secret": VALUE}), among({"client_secret": MASK})),
        (among({KEY: 1}), among({MASK: 1})),
        (among([[KEY]], "\ud800", 2**70), among([[MASK]], "\ud800", 2**70)),
    ]:
        assert masker.value(given) == masked
        assert masker.value(as_dict(given)) == as_dict(masked)
        assert set(masker.secrets_in(given)) in ({KEY}, {VALUE})


def test_few_texts_of_a_large_value_with_one_secret_are_read():
    read = []

    class Counting(Masker):
        def find(self, text, labels=()):
            read.append(text)
            return super().find(text, labels)

    rows = [{"a": "x", "b": "y"}] * 10_000
    assert Counting().value({"rows": [*rows, {"a": KEY}, *rows]}) == {"rows": [*rows, {"a": MASK}, *rows]}
    assert len(read) < 100
