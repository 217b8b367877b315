"""The preset's rules about programs. Those about files are in file_rules.py."""

import re

from bus_middleware.validators.shell.cloud import CLOUD_PROGRAMS, destroys_resources, mirrors
from bus_middleware.validators.shell.command import FETCHED, SOME, UNKNOWN, Command, ProgramOptions, names
from bus_middleware.validators.shell.databases import DATA, judge_database
from bus_middleware.validators.shell.file_rules import is_device
from bus_middleware.validators.shell.git import judge_git
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.patterns import Pattern
from bus_middleware.validators.shell.processes import KILL_ALL, judge_kill

_LEAVE = "Leave that to the user."
_POWER = Objection("power", "stops or restarts the machine", _LEAVE)
_DISK = Objection("disk", "erases or repartitions a disk", _LEAVE)
_INFRASTRUCTURE = Objection("infrastructure", "destroys resources that may not come back", _LEAVE)
_MIRROR = _INFRASTRUCTURE._replace(fault="deletes from its target whatever its source lacks", certain=False)
_DOWNLOAD = Objection(
    "run-download", "runs a download unread", "Save it to a file, read it, and run it in a later call."
)
_UNKNOWN = Objection("unknown-program", "runs something only known when it runs", "Write the command out.", False)

_LISTED = {
    _POWER: "shutdown, reboot, halt, poweroff, init 0, init 6, telinit 0, telinit 6, systemctl poweroff,"
    " systemctl reboot, systemctl halt, systemctl kexec, launchctl reboot",
    _DISK: "diskutil erase*, diskutil secureErase, diskutil zeroDisk, diskutil randomDisk, diskutil reformat,"
    " diskutil partitionDisk, diskutil apfs delete*, diskutil apfs erase*, asr restore --erase, cryptsetup luksFormat,"
    " cryptsetup erase, zpool destroy, zfs destroy, lvremove, vgremove, pvremove, format-volume, clear-disk, diskpart,"
    " format /mnt/?",
    KILL_ALL: "killall5",
    Objection("crontab", "deletes every scheduled job", "Edit out the one job instead."): "crontab -r",
    DATA: "dropdb, mysqladmin drop, redis-cli flushall, redis-cli FLUSHALL, redis-cli flushdb, redis-cli FLUSHDB,"
    " docker volume prune, docker volume rm, docker system prune --volumes, prisma migrate reset --force,"
    " prisma db push --accept-data-loss, prisma db push --force-reset, drizzle-kit push --force",
    _INFRASTRUCTURE: "terraform destroy, terraform apply -destroy, tofu destroy, tofu apply -destroy,"
    " terragrunt destroy, terragrunt run-all destroy, pulumi destroy, pulumi down, cdk destroy, cdktf destroy,"
    " kubectl delete namespace*, kubectl delete ns, kubectl delete --all, kubectl delete pv, kubectl delete pvc*,"
    " kubectl delete persistentvolume*, gh repo delete, glab repo delete, npm unpublish,"
    " pulumi stack rm, aws kms schedule-key-deletion, aws organizations close-account, mc rb, mc rm --recursive",
}
_BY_PROGRAM: dict[str, list[tuple[Pattern, Objection]]] = {}
for _objection, _texts in _LISTED.items():
    for _pattern in map(Pattern, _texts.split(", ")):
        _BY_PROGRAM.setdefault(_pattern.program, []).append((_pattern, _objection))

_FORMATTERS = names("mkfs mke2fs mkswap mkdosfs mkntfs newfs blkdiscard wipefs fdisk sfdisk gdisk sgdisk parted")
_DISK_NAME = re.compile(r"r?disk\d[s\d]*")


def judge_program(command: Command, workspace: str) -> Objection | None:
    program = command.program
    if _is_unknown(command, workspace):
        return _DOWNLOAD if FETCHED in program else _UNKNOWN
    if program == "git":
        return judge_git(command, workspace)
    if program.partition(".")[0].partition("_")[0] in _FORMATTERS:
        return _judge_formatter(command)
    listed = (objection for pattern, objection in _BY_PROGRAM.get(program, ()) if pattern.may_match(command))
    objection = next(listed, None) or judge_kill(command) or judge_database(command)
    if not objection and program in CLOUD_PROGRAMS:
        objection = _INFRASTRUCTURE if destroys_resources(command) else _MIRROR if mirrors(command) else None
    return None if objection and _is_rehearsal(command) else objection


def _judge_formatter(command: Command) -> Objection | None:
    program, args = command.program, command.args
    options = ProgramOptions(args)
    looks = options.has("-l --list --no-act --dump --print") and not program.startswith(("mk", "newfs"))
    looks = looks or args[-1:] == ["print"] or (program == "wipefs" and not options.has("-a -o --all --offset"))
    if not looks and any(is_device(command.path(arg)) or _DISK_NAME.fullmatch(arg) for arg in options.operands):
        return _DISK
    return _DISK._replace(certain=False) if not looks and UNKNOWN in "".join(args) else None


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
