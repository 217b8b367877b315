"""The preset's rules about programs. Those about files are in file_rules.py."""

import re

from bus_middleware.validators.shell.command import FETCHED, SOME, UNKNOWN, Command, ProgramOptions, names
from bus_middleware.validators.shell.file_rules import is_device
from bus_middleware.validators.shell.git import judge_git
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.patterns import Pattern

_LEAVE = "Leave that to the user."
_POWER = Objection("power", "stops or restarts the machine", _LEAVE)
_DISK = Objection("disk", "erases or repartitions a disk", _LEAVE)
_KILL = Objection("kill-all", "ends every process, or the system's first", "Kill only what you started, by its id.")
_DATA = Objection("drop-data", "destroys stored data", _LEAVE)
_MAYBE_DATA = _DATA._replace(fault="destroys data, unless the database is a throwaway", certain=False)
_INFRASTRUCTURE = Objection("infrastructure", "destroys resources that may not come back", _LEAVE)
_DOWNLOAD = Objection(
    "run-download", "runs a download unread", "Save it to a file, read it, and run it in a later call."
)
_UNKNOWN = Objection("unknown-program", "runs something only known when it runs", "Write the command out.", False)

_LISTED = {
    _POWER: "shutdown, reboot, halt, poweroff, init 0, init 6, telinit 0, telinit 6, systemctl poweroff,"
    " systemctl reboot, systemctl halt, systemctl kexec, launchctl reboot",
    _DISK: "diskutil erase*, diskutil zeroDisk, diskutil partitionDisk, cryptsetup luksFormat, cryptsetup erase,"
    " zpool destroy, zfs destroy, lvremove, vgremove, pvremove",
    _KILL: "killall5",
    Objection("crontab", "deletes every scheduled job", "Edit out the one job instead."): "crontab -r",
    _DATA: "dropdb, mysqladmin drop, redis-cli flushall, redis-cli FLUSHALL, redis-cli flushdb, redis-cli FLUSHDB,"
    " docker volume prune, docker volume rm, docker system prune --volumes, prisma migrate reset --force,"
    " prisma db push --accept-data-loss, prisma db push --force-reset, drizzle-kit push --force",
    _MAYBE_DATA: "prisma migrate reset, supabase db reset, php artisan migrate:fresh, php artisan db:wipe,"
    " rails db:drop, rails db:reset",
    _INFRASTRUCTURE: "terraform destroy, terraform apply -destroy, tofu destroy, pulumi destroy, cdk destroy,"
    " kubectl delete namespace*, kubectl delete ns, kubectl delete --all, aws s3 rb, aws s3 rm --recursive,"
    " aws rds delete-db-*, aws ec2 terminate-instances, gcloud projects delete, az group delete, gh repo delete,"
    " npm unpublish",
}
_BY_PROGRAM: dict[str, list[tuple[Pattern, Objection]]] = {}
for _objection, _texts in _LISTED.items():
    for _pattern in map(Pattern, _texts.split(", ")):
        _BY_PROGRAM.setdefault(_pattern.program, []).append((_pattern, _objection))

_FORMATTERS = names("mkfs mke2fs mkswap mkdosfs mkntfs newfs blkdiscard wipefs fdisk sfdisk gdisk sgdisk parted")
_DATABASE_CLIENTS = names("psql mysql mariadb sqlcmd clickhouse-client mongosh mongo")
_STATEMENT = r"(?i)(?:^|[;\n=])[ \t]{0,80}+"
_DROPS = {
    _DATA: re.compile(rf"{_STATEMENT}drop\s++(?:database|schema)|\.dropDatabase\("),
    _MAYBE_DATA: re.compile(rf'{_STATEMENT}(?:drop\s++table|truncate\s|delete\s++from\s++[\w."]++\s*+(?:;|$))'),
}


def judge_program(command: Command, workspace: str) -> Objection | None:
    program, args = command.program, command.args
    if _is_unknown(command, workspace):
        return _DOWNLOAD if FETCHED in program else _UNKNOWN
    if program == "git":
        return judge_git(command, workspace)
    if program in _BY_PROGRAM and not _is_rehearsal(command):
        return next((objection for pattern, objection in _BY_PROGRAM[program] if pattern.may_match(command)), None)
    if program.partition(".")[0] in _FORMATTERS:
        options = ProgramOptions(args)
        looks = options.has("-l --list --no-act --dump --print") and not program.startswith("mk")
        looks = looks or args[-1:] == ["print"] or (program == "wipefs" and not options.has("-a -o --all --offset"))
        if not looks and any(is_device(command.path(arg)) for arg in options.operands):
            return _DISK
        return _DISK._replace(certain=False) if not looks and UNKNOWN in "".join(args) else None
    if program == "kill" and args[:1] not in (["-0"], ["-l"]) and ("-1" in args[1:] or args[-1:] == ["1"]):
        return _KILL
    texts = [*args, command.stdin or ""] if program in _DATABASE_CLIENTS else []
    return next((objection for objection, drop in _DROPS.items() if any(map(drop.search, texts))), None)


def _is_unknown(command: Command, workspace: str) -> bool:
    """One of the project's own files, picked by a glob, is as known as any script on disk."""
    program, word = command.program, "".join(command.words[:1])
    picked = SOME in program or "*" in program or "?" in program or "[" in program[:-1]
    return UNKNOWN in program or (picked and not ("/" in word and command.path(word).startswith(f"{workspace}/")))


def _is_rehearsal(command: Command) -> bool:
    if command.program == "shutdown" and ProgramOptions(command.args).has("-c -k --show"):
        return True
    return any(
        arg in ("--help", "-help", "--version") or arg.startswith(("--dry-run", "--dryrun")) for arg in command.args
    )
