"""The stored roster, the replicas that are live, and the operator's switches."""
