"""Whether calls are being checked: the status, hosts' activity, statistics and metrics."""
