"""The parameters of the similarity. Settings import this, so it needs no numeric library."""

import math
from dataclasses import asdict, dataclass

MOST_DIFFUSION_STEPS = 20


@dataclass(frozen=True)
class SimilarityConfig:
    """The λs of equations 14 to 16 of the PPSR paper, and the diffusion that is added to them.

    Only the ratios between the weights matter, and a weight of 0 turns its signal off.
    """

    publication_weight: float = 1.5
    """λ_P of equation 16: posting about the same things."""
    connection_weight: float = 1.0
    """λ_C of equation 16: all of equation 14."""
    interaction_weight: float = 1.0
    """λ_I of equation 16: all of equation 15."""

    follow_weight: float = 0.5
    """λ_R of equation 14: following the same accounts."""
    friend_weight: float = 0.5
    """λ_F of equation 14: having the same friends, that is, mutual follows."""

    like_weight: float = 0.4
    """λ_Lk of equation 15: liking the same posts."""
    comment_weight: float = 0.3
    """λ_Cmt of equation 15: commenting positively on the same posts."""
    repost_weight: float = 0.3
    """λ_Rp of equation 15: reposting the same posts."""

    diffusion_weight: float = 15.0
    """Being close in the follow graph. Its values run far below the cosines, hence the size."""
    diffusion_steps: int = 4
    """The longest path that counts as close."""
    diffusion_damping: float = 0.9
    """What each step after the first counts for, as a share of the step before."""

    use_unlinked: bool = False
    """Whether the follows, posts and reactions of accounts that have not consented count too."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (math.isfinite(value) and value >= 0):
                raise ValueError(f"{name} must be a finite number, 0 or more, not {value}")
        steps = self.diffusion_steps
        if not (isinstance(steps, int) and 1 <= steps <= MOST_DIFFUSION_STEPS):
            raise ValueError(
                f"diffusion_steps must be a whole number from 1 to {MOST_DIFFUSION_STEPS}, "
                f"not {steps}"
            )
        if self.diffusion_damping > 1:
            raise ValueError(f"diffusion_damping must be at most 1, not {self.diffusion_damping}")
