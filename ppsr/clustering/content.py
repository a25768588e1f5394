"""What clustering is given: each item's content, and the settings."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

WORD = re.compile(r"\w{2,}")
WHOLE_TERM_VIEWS = ("tags", "categories")
COMMENTS = "comments"


@dataclass(frozen=True)
class ItemContent:
    """One item's views, apart from its audience.

    Tags and categories are whole terms, and a repeated one weighs more. `texts` maps the name of
    each `text_*` column to its text, and each is a view of its own.
    """

    description: str = ""
    tags: Sequence[str] = ()
    categories: Sequence[str] = ()
    comments: str = ""
    texts: Mapping[str, str] = field(default_factory=dict)

    def digest(self) -> int:
        """64 bits that an edit changes. Comments are feedback, and are left out."""
        parts = self.description, [*self.tags], [*self.categories], sorted(self.texts.items())
        digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)

    def terms(self) -> dict[str, list[str]]:
        """The case-folded terms of each view that this item has."""
        prose = {"description": self.description, COMMENTS: self.comments}
        prose |= {f"text_{name.removeprefix('text_')}": text for name, text in self.texts.items()}
        views = {name: WORD.findall(text.casefold()) for name, text in prose.items() if text}
        for name, values in zip(WHOLE_TERM_VIEWS, (self.tags, self.categories), strict=True):
            views[name] = [term for value in values if (term := value.strip().casefold())]
        return {name: terms for name, terms in views.items() if terms}


@dataclass(frozen=True)
class ClusteringConfig:
    """Settings of Algorithm 1 and of the neighbour table.

    Attributes:
        clusters: K, or None to pick it from the data.
        seed: The same seed and input give the same model.
        coupling: λ_st of equation 9, the pull between two views' coefficients. Each λ_s is 1.
        max_iterations: The most iterations of Algorithm 1.
        tolerance: Stop once an iteration lowers the objective by less than this share.
        neighbours: How many neighbours each item links to. They link back to it as well.
    """

    clusters: int | None = None
    seed: int = 0
    coupling: float = 3.0
    max_iterations: int = 50
    tolerance: float = 1e-4
    neighbours: int = 30

    def __post_init__(self) -> None:
        for name in ("clusters", "max_iterations", "neighbours"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        for name in ("seed", "coupling", "tolerance"):
            if not 0 <= (value := getattr(self, name)) < float("inf"):
                raise ValueError(f"{name} must be finite and not negative, not {value}")
