"""The only code that imports nats."""
