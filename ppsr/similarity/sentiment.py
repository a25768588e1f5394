"""Whether a comment or a repost approves of its post, as equation 15 needs to know.

Uses Hutto and Gilbert, "VADER: A Parsimonious Rule-based Model for Sentiment Analysis of Social
Media Text". Its lexicon covers English and emoji.
"""

from functools import cache

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

POSITIVE_FROM = 0.05
# VADER's time is quadratic in the number of words, and it spells each emoji out as several.
CHARACTERS_READ = 500


def is_positive(text: str) -> bool:
    """Judge a text by its opening `CHARACTERS_READ` characters."""
    return bool(_analyser().polarity_scores(text[:CHARACTERS_READ])["compound"] >= POSITIVE_FROM)


@cache
def _analyser() -> SentimentIntensityAnalyzer:
    return SentimentIntensityAnalyzer()
