"""The preset's rule about cloud and hosting tools: a command whose verb deletes, unless what it deletes is minor."""

import re

from bus_middleware.validators.shell.command import Command, ProgramOptions, names

CLOUD_PROGRAMS = names(
    "aws awsv2 gcloud gsutil bq cbt az azd azcopy oci ibmcloud aliyun openstack doctl hcloud linode-cli vultr-cli scw"
    " civo exo eksctl kops eb lightsailctl sam amplify serverless sls sst heroku dokku fly flyctl vercel netlify ntl"
    " wrangler firebase railway render koyeb modal supabase neon neonctl pscale turso atlas upstash cf s3cmd s5cmd"
    " rclone b2"
)
_DELETES = names("delete del destroy terminate purge rm rb remove drop")
_ALSO_DELETES = {"heroku": "reset", "azd": "down", "rclone": "cleanup", "railway": "down"}
_OTHER_VERBS = names(
    "list ls describe get show read create add ssh exec help query invoke put update set deploy cp new call"
)
_MINOR = names(
    "alias aliases annotation binding cache caches cert certs component components config configuration configurations"
    " context cors credential env extension extensions hook hooks item label labels lock member message metadata"
    " notification permission plugin plugins preview profile property rule rules ssh tag tagging tags token tokens"
    " variable variables webhook webhooks channel deployment deployments revision revisions invalidation"
    " appsettings"
)
_ALL_MAJOR = names("elasticache deployment-manager atlas")
"""Their caches and deployments are whole servers."""
_ONE_OBJECT = names("s3 storage blob object file key")
_OBJECT_TOOLS = names("gsutil s3cmd s5cmd azcopy b2")
_VALUED = (
    "--endpoint-url --profile --project --region --app -a --subscription --output --query --color --ca-bundle"
    " --cli-binary-format --cli-error-format"
)
_WORD = re.compile(r"[a-z][a-z0-9:-]*")
_EMULATOR = re.compile(r"https?://(?:localhost|127\.0\.0\.1)[:/]")


def destroys_resources(command: Command) -> bool:
    options = ProgramOptions(command.args, _VALUED)
    if options.has("-h --local") or _EMULATOR.match(options.value("--endpoint-url") or ""):
        return False
    words = [part for word in options.operands[:8] if _WORD.fullmatch(word) for part in word.split(":")]
    if words[-1:] == ["help"]:
        return False
    is_aws = command.program in ("aws", "awsv2")  # always a service, then an operation
    for at, word in enumerate(words[:2] if is_aws else words):
        verb, *nouns = re.sub(r"^(batch|bulk)-(.*)", r"\2-batch" if not is_aws else r"\2", word).split("-")
        if (is_aws and not at) or (nouns and at and not is_aws and nouns != ["batch"]):
            continue  # the name of something, such as a function `delete-user`
        if (verb in _OTHER_VERBS and not nouns) or (verb == "run" and command.program != "gcloud"):
            return False
        # `remove-tags` and its kin detach something.
        if (verb in _DELETES and not (verb == "remove" and nouns)) or verb == _ALSO_DELETES.get(command.program):
            return _is_major(command, options, verb, [*words[:at], *nouns])
    return False


def mirrors(command: Command) -> bool:
    """Whether it is a sync that deletes whatever its source lacks."""
    options = ProgramOptions(command.args)
    deletes = command.program == "rclone" or any(flag == "-d" or flag.startswith("--delete") for flag in options.flags)
    return deletes and not {"sync", "rsync"}.isdisjoint(options.operands[:3]) and not options.has("-n")


def _is_major(command: Command, options: ProgramOptions, verb: str, nouns: list[str]) -> bool:
    last = nouns[-1].rpartition("-")[2] if nouns else ""
    if last in _ONE_OBJECT or (command.program in _OBJECT_TOOLS and not nouns):
        many = options.has("-r -R -I --recursive") or any("*" in arg for arg in command.args)
        return many or verb == "rb" or (last == "key" and command.program != "wrangler")
    is_minor = last in _MINOR or (last == "secret" and command.program == "wrangler")
    return not is_minor or not _ALL_MAJOR.isdisjoint([command.program, *nouns[:1]])
