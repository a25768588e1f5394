"""Reads what connected members do on Mastodon, so that such a network needs no feed."""
