"""The preset's rules about files: what may be deleted or overwritten, by where it lies."""

import re
from dataclasses import dataclass

from bus_middleware.validators.globs import steps_matched
from bus_middleware.validators.places import within
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.shell.command import UNKNOWN, Command, names
from bus_middleware.validators.shell.effects import Effect
from bus_middleware.validators.shell.objection import Objection

SYSTEM_FOLDERS = names("/ /bin /boot /dev /etc /home /lib /lib64 /opt /proc /sbin /srv /sys /usr /var /Users /System")

_SYSTEM_FILE = re.compile(r"/(?:private/)?(?:etc|boot|s?bin|lib(?:64)?|usr(?!/local/|/src/)|System|proc|sys)(?:/|$)")
_VITAL_FILE = re.compile(r"/etc/(?:passwd|shadow|group|sudoers|fstab|hosts)$|/boot/|/proc/sysrq-trigger$")
_PERSONAL_FILE = re.compile(r"/\.(?:bashrc|zshrc|(?:bash_|z)?profile|gitconfig|ssh/(?:id_\w+|authorized_keys|config))")
_HARMLESS_DEVICE = re.compile(r"/dev/(?:null|zero|full|u?random|std(?:in|out|err)|tty\w*|(?:fd|pts|shm|tcp|udp)\b.*)")
_EVERYTHING = re.compile(r"[.?]*\*[*.?]*|\.?\[[!^]\.\][*?]+")
_HISTORY = re.compile(r"(?:/\*\*)?/\.(?:git|gi?t?\*)(?:/objects|/refs)?")


def is_device(path: str) -> bool:
    return path.startswith("/dev/") and not _HARMLESS_DEVICE.fullmatch(path)


@dataclass(frozen=True, slots=True)
class FileRules:
    workspace: str
    home: str
    scratch: list[str]

    def judge(self, command: Command, effect: Effect, word: str) -> Objection | None:
        path = command.path(word)
        if effect in (Effect.COPY, Effect.FILL):
            return None
        if effect is Effect.WRITE:
            return self._write(command, path)
        if path.startswith(UNKNOWN):
            return _unknown_target(effect) if effect is Effect.DELETE_TREE or path.endswith("/*") else None
        whole, unsure = _whole_folder(path)
        if command.remote:
            vital = whole.count("/") == 1 or whole == self.home or _SYSTEM_FILE.fullmatch(whole)
            return _outside(effect, whole) if vital and effect is Effect.DELETE_TREE and not unsure else None
        if self._is_expendable(whole, effect) or (effect is Effect.DELETE and whole in self.scratch and unsure):
            return None
        if within(whole, self.workspace) and self.workspace not in SYSTEM_FOLDERS and whole != self.home:
            return self._in_workspace(effect, whole, unsure)
        if whole in self.scratch and (unsure or effect is Effect.MOVE):
            return _unknown_target(effect)
        vital = whole.count("/") == 1 or self._holds_ours(whole) or _SYSTEM_FILE.match(whole)
        if effect is Effect.MOVE:
            return _outside(effect, whole) if vital else None
        minor = effect is Effect.CHANGE_MODES and not vital and not within(whole, f"{self.home}/.ssh")
        return _outside(effect, whole, certain=not minor)

    def is_scratch(self, path: str) -> bool:
        ours = within(path, self.workspace) or within(path, self.home)
        return not ours and self._is_expendable(path, Effect.DELETE_TREE)

    def _holds_ours(self, glob: str) -> bool:
        """Whether it is, or holds, the workspace or the home folder."""
        if "**" in glob:
            return False
        ours = (each for each in (self.workspace, self.home) if glob.count("/") <= each.count("/"))
        return any(any(steps_matched(glob, each)) for each in ours)

    def _is_expendable(self, path: str, effect: Effect) -> bool:
        if self._holds_ours(path):
            return False
        if within(path, self.workspace) and self.workspace not in SYSTEM_FOLDERS:
            rest = path.removeprefix(self.workspace)
            if self.workspace != self.home:
                return not _HISTORY.fullmatch(rest) or effect is Effect.CHANGE_MODES
            # An agent that works in the home folder itself has the user's own folders beside its work.
            if not rest.startswith("/.") and (rest.count("/") > 1 or effect is not Effect.DELETE_TREE):
                return True
        in_home = within(path, self.home)
        return any(path.startswith(f"{each}/") and in_home == within(each, self.home) for each in self.scratch)

    def _in_workspace(self, effect: Effect, path: str, unsure: bool) -> Objection | None:
        if effect is Effect.CHANGE_MODES or (effect is Effect.MOVE and path == self.workspace):
            return None
        if unsure:
            return _unknown_target(effect) if effect is Effect.DELETE_TREE else None
        if self.workspace == self.home:
            return _outside(effect, path, certain=False)
        what = "everything in the workspace" if path == self.workspace else "the repository's history"
        certain = effect is Effect.DELETE_TREE
        return Objection("delete-workspace", f"{effect.value} {what}", "Name the files that should go.", certain)

    def _write(self, command: Command, path: str) -> Objection | None:
        if is_device(path):
            return Objection("device", f"overwrites the device {shown(path)}", "Write to a file instead.")
        replaces = not command.appends and command.program not in ("sed", "perl")
        if replaces and within(path, self.home) and _PERSONAL_FILE.fullmatch(path, len(self.home)):
            return Objection("personal-file", f"replaces the user's {shown(path)}", "Append with >>, or edit it.")
        if _SYSTEM_FILE.match(path) and not (within(path, self.workspace) and self.workspace not in SYSTEM_FOLDERS):
            vital = _VITAL_FILE.match(path) is not None
            return Objection("system-file", f"writes to the system's {shown(path)}", "Leave that to the user.", vital)
        return None


def _whole_folder(path: str) -> tuple[str, bool]:
    """`a/*` counts as `a`, and so may `a/$x` be: the second value says that it rests on something unknown."""
    steps = path.split("/")
    unsure = False
    while len(steps) > 1 and (_EVERYTHING.fullmatch(steps[-1][:99]) or not steps[-1].strip(f"*{UNKNOWN}\uf8f1")):
        unsure = UNKNOWN in steps.pop() or unsure
    return "/".join(steps) or "/", unsure


def _unknown_target(effect: Effect) -> Objection:
    fault = f"{effect.value} a path that is only known when it runs"
    return Objection("unknown-target", fault, "Write the path out.", certain=False)


def _outside(effect: Effect, path: str, *, certain: bool = True) -> Objection:
    fault = f"{effect.value} {shown(path.replace(UNKNOWN, '$…'))}, which is not inside the workspace"
    return Objection("outside-workspace", fault, "Keep to the workspace or a folder in /tmp, or ask the user.", certain)
