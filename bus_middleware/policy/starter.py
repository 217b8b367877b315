"""What a policy that began as an older `busmw init` starter lacks, beside today's."""

from bus_middleware.policy.loading import Policy


def starter_gaps(policy: Policy) -> list[str]:
    """Empty for a policy that never was a starter, which is known by its rule against running `busmw`."""
    main = policy.parts[0].file
    options = [validator.options or {} for validator in main.validators.values()]
    if not any("bus_middleware*" in each.get("deny", ()) for each in options if isinstance(each.get("deny"), list)):
        return []
    listed = str([each.get(key) for each in options for key in ("protect", "deny", "allow")])
    gaps = []
    if not main.protect.secret:
        gaps.append("it has no `protect.secret` list, so a command can print, upload or delete .env and tools' logins")
    if "settings{,.local}.json" in listed:
        gaps.append("it refuses reading the agents' settings, which `protect.readOnly` would allow")
    if "localhost:5173" in listed and "5174" not in listed and "5173-" not in listed:
        gaps.append("it refuses development servers on their second ports, such as 3001 and 5174")
    return gaps
