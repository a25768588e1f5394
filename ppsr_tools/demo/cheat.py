"""What the demo's dishonest member does, inside its own deployment."""

import time

from federation.member import draws, mirror
from federation.member.turn import Turn
from ppsr.federation import cheats, extraction


def cook_statistics() -> None:
    """Its next upload has its 20 least liked books in the places of its 20 best liked."""
    while (turn := Turn(mirror.sync())).members_key() is None:
        time.sleep(0.5)
    own = turn.holdings()
    draws.keep(terms=turn.terms, own=own, upload=cheats.push(extraction.extract(own)))
