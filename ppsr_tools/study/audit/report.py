"""What an audit found. Any part of the product can report as a list of sections."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any


class AuditError(ValueError):
    """The data allows no audit at all."""


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    TOO_SMALL = "too small to judge"
    NO_BAR = "no bar"


@dataclass(frozen=True)
class Finding:
    """One figure, for the unprotected baseline and for the product. None is "not measured"."""

    name: str
    description: str
    baseline: float | None
    ours: float | None
    at_most: float | None = None
    at_least: float | None = None
    enough_data: bool = True

    @property
    def verdict(self) -> Verdict:
        if self.at_most is None and self.at_least is None:
            return Verdict.NO_BAR
        if self.ours is None or not self.enough_data:
            return Verdict.TOO_SMALL
        holds = (self.at_most is None or self.ours <= self.at_most) and (
            self.at_least is None or self.ours >= self.at_least
        )
        return Verdict.PASS if holds else Verdict.FAIL


@dataclass(frozen=True)
class Section:
    title: str
    baseline_name: str
    findings: list[Finding]
    notes: Sequence[str] = ()


def with_verdict(sections: Sequence[Section], verdict: Verdict) -> list[Finding]:
    return [f for section in sections for f in section.findings if f.verdict is verdict]


def as_document(sections: Sequence[Section]) -> dict[str, Any]:
    return {
        "passed": not with_verdict(sections, Verdict.FAIL),
        "sections": [
            asdict(section)
            | {"findings": [asdict(f) | {"verdict": f.verdict} for f in section.findings]}
            for section in sections
        ],
    }
