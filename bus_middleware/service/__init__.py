"""The process that stores the roster, approvals, the log and plugin state."""
