"""Further sources for the blend, which an app above this one registers when it starts."""

from collections.abc import Callable
from dataclasses import dataclass

from ppsr.ranking.model import SOURCES
from ppsr.ranking.taste import FurtherSource, Scorer
from ppsr.vocabulary import Vocabulary


@dataclass(frozen=True)
class Source:
    """A source that `train` weighs like the built-in ones.

    Attributes:
        name: At most 20 characters. Answers and `recommend --source` use it.
        reason: Why one of its items is in a list, in words.
        scorer_for: Given the items in order, a function from a taste to one score for each, or
            None while the source has nothing to say. Every request calls it, so it should cache.
        prior: Its weight with no history and with a long one, until a training has measured it.
    """

    name: str
    reason: str
    scorer_for: Callable[[Vocabulary], Scorer | None]
    prior: tuple[float, float] = (0.5, 0.5)


registered: dict[str, Source] = {}


def register(source: Source) -> None:
    if source.name in SOURCES:
        raise ValueError(f"{source.name} is the name of a built-in source")
    registered[source.name] = source


def names() -> list[str]:
    return [*SOURCES, *registered]


def further(items: Vocabulary) -> dict[str, FurtherSource]:
    """The registered sources that have something to say now."""
    return {
        name: FurtherSource(scorer, source.prior)
        for name, source in registered.items()
        if (scorer := source.scorer_for(items))
    }
