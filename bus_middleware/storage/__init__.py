"""Buckets and streams in JetStream, and a bucket in memory. Only the service opens JetStream."""
