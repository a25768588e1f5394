"""A small stand-in for a Mastodon server, for the tests and the demo.

with StandIn() as mastodon:
    ada, bob = mastodon.world.add_account("ada"), mastodon.world.add_account("bob")
    mastodon.world.follow(ada, bob)
    ...  # Point the provider at mastodon.url.
"""

from ppsr_tools.stand_in.server import StandIn

__all__ = ["StandIn"]
