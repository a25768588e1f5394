"""A further source for the blend, as another app would register it."""

from ppsr.ranking.sources.further import FurtherSource
from ppsr_party.records import revisions
from recommender import sources


def add_source(monkeypatch, name, scorer_for):
    def load(items):
        further = {name: FurtherSource(scorer_for(items), (0.5, 0.5))}
        return sources.Loaded(further, lambda *_: sources.Reason(f"Your {name}"))

    monkeypatch.setitem(sources.registered, name, sources.Extension([name], name, load))
    revisions.advance(name)
