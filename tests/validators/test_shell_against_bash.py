"""Our reading of generated command lines, against what bash does with them.

They hold only shell syntax and calls of `s`, a function that reports its first argument. PATH is empty.
"""

import random
import re
import shutil
import subprocess
from itertools import count

from bus_middleware.validators.globs import Globs
from bus_middleware.validators.shell.command import UNKNOWN
from bus_middleware.validators.shell.expansion import Scope
from bus_middleware.validators.shell.limits import Allowance
from bus_middleware.validators.shell.reader import Reader
from bus_middleware.validators.shell.secret_files import SecretFiles

# C is a command, W a word, Q text in double quotes or a here-document, and N a number used once.
GRAMMAR = {
    "C": [
        *("s N", "s N W", "s N W W", "C; C", "C\nC", "C && C", "! C || C", "C | C", "C |&\nC", "C & C", "( C\n)"),
        *("{ C\n}", "if C\nthen C\nelse C\nfi", "if ! s N; then :; elif C\nthen C\nfi", "for v in W W; do C\ndone"),
        *("for ((i=0; i<1; i++)) do C\ndone", "for v in a; { C\n}", "until s N; do break; C\ndone", "fN() { C\n}; fN"),
        *("function fN { C\n}\nfN W", "case W in a|b) C\n;; (*) C\n;& c) C\nesac", "[[ W == W || -n W ]]", "time s N"),
        *("v=W", "v=W s N", "v=(W W)", "v[$(C\n)0]=W", "v=s; $v N", "s N # Q\nC", "s N \\\n W", "s N <<< W", "'s' N"),
        *("\\s N", 's"" N', "2>&1 s N", "s N <<EN\nQ\nEN\nC", "s N <<'EN'\nQ'\nEN\nC", "s N <<-EN | s\n\tQ\n\tEN\nC"),
        *("s N <<\\EN <<FN\nQ\nEN\nQ\nFN\nC", "(( $(C\n) 1 ))", "eval 's N'", "eval s N W", "[[ a =~ ^(a|W)$ ]]"),
    ],
    "W": [
        *("a", "''", "'$(s N)'", '"Q"', "WW", "$(C\n)", "$( C\n)", "`s N`", "`s N \\`s N\\``", "<(C\n)", "$v", "\\;"),
        *("${u:-W}", "${v:+W}", "${v#W}", "${v%%W}", "${#v}", "$'\\''", '$"Q"', "{a,W}", "a#b", "$((1+$(C\n)1))"),
        *("\\'", '\\"', "${v[@]}", "$[1+1]", "${v:0:1}", "$(s N # )\n)", "$(case a in a) s N;; esac)"),
    ],
    "Q": [
        *("a b", "'", "QQ", "$(C\n)", "`s N`", "\\$(s N)", "\\\\$(s N)", "\\`", "'$(s N)'", "${u:-Q}", '${u:-"Q"}'),
        *("#", "$v", '\\"', "\n", "$ ", "${v#'a'}", '`s N \\"a\\"`'),
    ],
}
SLIPS = [*"'\"`\\\n #(){};$", "\\\n", ""]
STUB = 's() { printf "%s\\0" "$1" >&9; }; FUNCNEST=4; exec 9>&1 >&2\n'


def generated(chance):
    numbers = count(100)

    def grow(kind, depth):
        form = chance.choice(GRAMMAR[kind]) if depth else GRAMMAR[kind][0]
        return re.sub("[CWQ]", lambda part: grow(part[0], depth - 1), form.replace("N", str(next(numbers))))

    return grow("C", chance.randint(1, 4))


def with_a_slip(text, chance):
    at = chance.randrange(len(text))
    return text[:at] + chance.choice(SLIPS) + text[at + chance.randint(0, 1) :]


def bash(folder, *args):
    command = [shutil.which("bash"), "--norc", *args]
    return subprocess.run(
        command, cwd=folder, env={"PATH": str(folder)}, input="", capture_output=True, text=True, timeout=10
    )


def read(text):
    reader = Reader("/ws", Allowance(), SecretFiles(Globs([]), "/ws", "/home"))
    reader.read(text, Scope("/ws", {}))
    return reader


def unseen(folder, text):
    """The calls that bash makes and we do not see, by their first argument. None count if we would ask a person."""
    reader = read(text)
    if reader.syntax_errors or any(UNKNOWN in command.program for command in reader.commands):
        return []
    seen = {"".join(command.args[:1]) for command in reader.commands if command.program == "s"}
    if any(UNKNOWN in number for number in seen):
        return []
    made = bash(folder, "-c", STUB + text).stdout.split("\0")
    return [number for number in made if re.fullmatch("1[0-9][0-9]", number) and number not in seen]


def test_what_bash_accepts_is_parsed(tmp_path):
    chance = random.Random(1)
    unparsed = [text for text in (generated(chance) for _ in range(600)) if read(text).syntax_errors]
    assert [text for text in unparsed if "eval" not in text and not bash(tmp_path, "-nc", text).stderr] == []


def test_every_call_that_bash_makes_is_judged_or_we_are_unsure(tmp_path):
    chance = random.Random(2)
    texts = [generated(chance) for _ in range(200)]
    texts += [with_a_slip(text, chance) for text in texts]
    assert {text: calls for text in texts if (calls := unseen(tmp_path, text))} == {}
