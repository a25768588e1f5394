"""Multi-view clustering of items, and the cluster neighbours that recommendations draw on."""
