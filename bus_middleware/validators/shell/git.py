"""The preset's rules about git: commands that lose work which no reflog holds, or rewrite what others have."""

from bus_middleware.validators.shell.command import SOME, UNKNOWN, Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.objection import Objection

_WHOLE_TREE = names(". ./ .. * ./* :/ :/* :/. :(top)")
_MAIN_BRANCHES = names("main master trunk develop")
_VALUED = {
    "push": "-o --push-option --repo --receive-pack",
    "clean": "-e --exclude",
    "restore": "-s --source",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create",
    "stash": "-m --message",
}
_DISCARDS = Objection("git-discard", "discards uncommitted work", "Use git stash, or name the files to restore.")
_FORGETS = Objection("git-forget", "destroys git's means of recovering work", "Leave that to the user.")


def judge_git(command: Command, workspace: str) -> Objection | None:
    words = git_options(command).operands
    if not words:
        return None
    options = ProgramOptions(words[1:], _VALUED.get(words[0], ""))
    if options.has("-h --help"):
        return None
    operands = options.operands
    match words[0]:
        case "reset" if options.has("--hard"):
            return _DISCARDS._replace(advice="Use git stash, or git reset --keep.")
        case "clean" if not options.has("-n --dry-run -i --interactive"):
            return Objection("git-clean", "deletes untracked files for good", "List them with -n, then remove by name.")
        case "checkout" | "switch" if options.has("-f --force --discard-changes"):
            return _DISCARDS
        case "restore" if options.has("-S --staged") and not options.has("-W --worktree"):
            return None
        case "checkout" | "restore" if not options.has("-p --patch --ours --theirs"):
            return _DISCARDS if _sweeps(options, workspace) else None
        case "push" if not options.has("-n --dry-run"):
            return _push(options)
        case "stash" if operands[:1] == ["clear"]:
            return _FORGETS._replace(advice="Drop only your own entry, with git stash drop.")
        case "reflog" if operands[:1] == ["expire"] and not options.has("-n --dry-run"):
            return _FORGETS
        case "gc" if options.value("--prune") in ("now", "all"):
            return _FORGETS._replace(certain=False)
        case "branch" if options.has("-D") and _MAIN_BRANCHES.intersection(operands):
            return Objection("git-branch", "deletes a main branch, merged or not", "Use git branch -d.", certain=False)
        case "filter-branch" | "filter-repo" if not options.has("--dry-run --analyze"):
            return Objection("git-rewrite", "rewrites the whole history", "Leave that to the user.", certain=False)
        case unknown if UNKNOWN in unknown:
            return Objection("unknown-program", "has a subcommand only known when it runs", "Write it out.", False)
    return None


def _sweeps(options: ProgramOptions, workspace: str) -> bool:
    """The whole tree; or a folder, a glob or a listing, unless it is being fetched from another commit."""
    operands = options.operands
    if _WHOLE_TREE.intersection(operands) or workspace in operands:
        return True
    paths = operands[operands[:1] == ["HEAD"] :]
    return not options.has("-s --source") and any(path.endswith(("/", f"/{SOME}")) or "*" in path for path in paths[:1])


def _push(options: ProgramOptions) -> Objection | None:
    references = options.operands[1:]
    if options.has("-f --force --mirror") or any(each.startswith("+") for each in options.operands):
        return Objection("git-force-push", "overwrites the remote's history", "Use --force-with-lease.")
    deleted = references if options.has("-d --delete") else [each[1:] for each in references if each.startswith(":")]
    if deleted or options.has("--prune"):
        main = any(each.removeprefix("refs/heads/") in _MAIN_BRANCHES for each in deleted)
        return Objection("git-delete-remote", "deletes a branch or tag on the remote", "Leave that to the user.", main)
    return None
