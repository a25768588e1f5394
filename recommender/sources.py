"""Further sources for the blend, which an app above this one registers when it starts."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ppsr.feedback import Taste
from ppsr.ranking.model import SOURCES
from ppsr.ranking.sources.further import Further
from ppsr.vocabulary import Vocabulary
from ppsr_party.records import revisions


@dataclass(frozen=True)
class Reason:
    text: str
    # The position of the item that led to this one. If that has a title, it is named instead.
    cause: int | None = None


@dataclass(frozen=True)
class Offer:
    """An item of another service, under that service's id."""

    member: str
    item_id: str
    shared_id: str
    title: str
    score: float
    source: str
    reason: Reason


@dataclass(frozen=True)
class Loaded:
    """An extension's sources over one vocabulary. `train` weighs them like the built-in ones."""

    sources: Further
    # From a source's name, a taste and an item's position.
    reason: Callable[[str, Taste, int], Reason]
    # Up to so many items that this service does not have, best first.
    elsewhere: Callable[[Taste, int], list[Offer]] = lambda taste, n: []


@dataclass(frozen=True)
class Extension:
    """What an app registers.

    Attributes:
        names: Of its sources, each of at most 20 characters. Answers and `recommend` use them.
        topic: It is loaded when this revision or the catalogue changes, unless this one is 0.
        load: Gives None while the extension has nothing to say.
    """

    names: Sequence[str]
    topic: str
    load: Callable[[Vocabulary], Loaded | None]


registered: dict[str, Extension] = {}


def register(extension: Extension) -> None:
    registered[extension.topic] = extension


def names() -> list[str]:
    return [
        *SOURCES,
        *(name for extension in registered.values() for name in extension.names),
    ]


def load(items: Vocabulary, revision: Counter[str]) -> list[Loaded]:
    active = (extension for topic, extension in registered.items() if revision[topic])
    return [loaded for extension in active if (loaded := extension.load(items))]


def merged(extensions: Sequence[Loaded]) -> Further:
    return {name: source for loaded in extensions for name, source in loaded.sources.items()}


def further(items: Vocabulary) -> Further:
    """The registered sources that have something to say now."""
    return merged(load(items, revisions.current()))
