"""Answering requests from what is stored. Nothing here waits for a worker or the provider."""
