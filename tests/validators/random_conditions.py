"""Loads and evaluates seeded random conditions: `python -m tests.validators.random_conditions SEED COUNT`.

Each is printed before it is loaded, so after a crash the last line names the cause.
"""

import random
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime

from bus_middleware.errors import BusError
from bus_middleware.validators.cel import Condition

# A capital letter stands for a form of that kind: Boolean, Number, Text, List, Map, Optional, Dynamic, Any, Key.
LEAVES = {
    "B": ["true", "false", "event.params.a"],
    "N": ["0", "1", "-1", "2.5", "1u", "event.params.b"],
    "T": ["'a'", "'b'", "''", "event.params.a"],
    "L": ["[]", "[1, 2]", "['a']", "event.params.b"],
    "M": ["{}", "{'a': 1}", "event.params", "event.params.a"],
    "O": ["optional.none()", "event.params.?a", "event.params[?'b']", "event.?params"],
    "D": ["event.params.a", "event.params.b", "event.params", "dyn(null)"],
    "A": ["null", "now", "b'a'", "duration('1s')", "int", "event.params.a"],
    "K": ["'a'", "'b'", "0", "event.params.b"],
}
FORMS = {
    "B": "!B; B && B; B || B; A == A; D != A; O == O; N < N; T >= T; D > D; A in L; K in M; A in D; has(M.a); has(O.a);"
    "O.hasValue(); O.orValue(B); L.all(x, B); D.exists(x, B); M.exists_one(x, B); T.contains(T); T.matches(T);"
    "T.startsWith(T); type(A) == string; type(D) in [int, map]; bool(D); D",
    "N": "N + N; N - D; N * N; N / N; N % N; -N; size(D); L.size(); int(D); uint(N); double(D); T.indexOf(T);"
    "T.lastIndexOf(T, N); now.getHours(T); O.orValue(N); D",
    "T": "T + T; string(D); T.lowerAscii(); T.trim(); T.replace(T, T); T.substring(N); T.substring(N, N); T.charAt(N);"
    "L.join(T); T.format(L); strings.quote(T); O.orValue(T); D",
    "L": "[A]; [A, A]; [?O]; [A, ?O]; L + L; L.map(x, A); D.map(x, B, A); L.filter(x, B); T.split(T); O.orValue(L); D",
    "M": "{K: A}; {'a': A, 'b': A}; {?K: O}; O.orValue(M); D",
    "O": "M.?a; D.?b; M[?K]; L[?N]; D[?K]; O.?a; O.a; O[?K]; O[K]; O.or(O); optional.of(A); optional.ofNonZeroValue(A);"
    "O.optMap(x, A); O.optFlatMap(x, O); L.first(); L.last(); D",
    "D": "M.a; D.b; M[K]; L[N]; D[K]; dyn(A); O.value(); O.orValue(A)",
    "A": "B; N; T; L; M; O; D; D; timestamp(D); duration(T); bytes(T); now - D; type(A)",
    "K": "T; N; D; A",
}
EVERY_KIND = ["(B ? {0} : {0})", "cel.bind(x, A, {0})"]
VALUES = [None, True, 0, 1.5, "a", [], ["a", 1], [{"a": [0]}], {}, {"a": True, "b": None}, {"a": {"a": 1, "b": "a"}}]
EVENTS = 8


def expression(rng, kind, depth, *, bound=False):
    """`bound` is whether the variable `x` is in scope."""
    if depth <= 0 or rng.random() < 0.15:
        return "x" if bound and rng.random() < 0.4 else rng.choice(LEAVES[kind])
    form = rng.choice([*FORMS[kind].split(";"), *(each.format(kind) for each in EVERY_KIND)]).strip()
    scope = form.index("x, A, ") + 6 if form.startswith("cel.bind") else form.find("(x, ")

    def fill(letter):
        return f"({expression(rng, letter[0], depth - 1, bound=bound or 0 <= scope <= letter.start())})"

    return re.sub(r"\b[A-Z]\b", fill, form)


def main(seed, count):
    rng, loaded = random.Random(seed), 0
    for _ in range(count):
        source = expression(rng, "B", rng.randint(1, 5))
        print(source, flush=True)
        try:
            condition = Condition("deny", source)
        except ValueError:
            continue
        loaded += 1
        for _ in range(EVENTS):
            params = {key: rng.choice(VALUES) for key in "ab" if rng.random() < 0.8}
            with suppress(BusError):
                condition._evaluate({"event": {"params": params}, "ctx": {}, "now": datetime(2027, 1, 2, tzinfo=UTC)})
    print(loaded)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
