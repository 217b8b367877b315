"""The reason for a refusal that no rule made. `busmw-hook` loads this, so it imports nothing."""


def outage_reason(what: str, remedy: str = "run `busmw status`", of: str = "Validator") -> str:
    return f"{of} outage, not a policy decision: {what}. Try again later. The operator can {remedy}."
