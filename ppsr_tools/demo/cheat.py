"""What the demo's dishonest member does, inside its own deployment."""

import time

from federation.member import draws, replication
from federation.member.context import Context
from ppsr.federation import cheats, extraction


def falsify_statistics() -> None:
    """Its next upload has its 20 least liked books in the places of its 20 best liked."""
    while (context := Context(replication.sync())).members_key() is None:
        time.sleep(0.5)
    own = context.coded_data()
    draws.keep(cheats.push(extraction.draw_cohort(own)), own, own.user_digests)
