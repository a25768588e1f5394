"""Reads connected members' follows, posts and reactions from the network's Mastodon server."""
