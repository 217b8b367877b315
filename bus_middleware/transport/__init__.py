"""Links, subjects and roles. With `storage`, the only code that imports nats."""
