"""The limits of a page. It needs no Django, since the settings import it."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class BrowserConfig:
    """Each field is a setting. The first three are for one address, or one signed-in user."""

    requests_per_minute: int = 600
    rows_per_day: int = 20_000
    guests_per_day: int = 100
    guest_days: int = 90
    token_minutes: int = 60

    def __post_init__(self) -> None:
        if not all(1 <= value <= 10**8 for value in astuple(self)):
            raise ValueError("each PPSR_BROWSER_ setting must be from 1 to 100,000,000.")
