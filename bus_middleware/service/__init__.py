"""What lasts: the roster, approvals, the log and plugin state."""
