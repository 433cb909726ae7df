"""Maps over shards, on this machine or a cluster."""
