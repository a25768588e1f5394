"""Whether a comment or a repost approves of its post, as equation 15 needs to know.

Uses Hutto and Gilbert, "VADER: A Parsimonious Rule-based Model for Sentiment Analysis of Social
Media Text". Its lexicon covers English.
"""

from functools import cache

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

POSITIVE_FROM = 0.05
# VADER's time is quadratic in the number of words.
CHARACTERS_READ = 500

# VADER reads an emoji as its name, which makes a broken heart loving and a thumb mean nothing. So
# these are read as praise or blame, and the rest as nothing. The lists are model-labelled.
PRAISING = (
    "👍👌👏🙌🙏💪🤝🤗🫶🔥💯✨⭐🌟🎉🥳🏆✅😀😃😄😁😆😂🤣🙂😊☺😇😉😍🥰😘😗😙😚😋😎🤩😺😸😻"
    "❤♥❣🧡💛💚💙💜🤍🤎🩷🩵💕💞💓💗💖💘💝"
)
BLAMING = "👎🖕💔💩🤡🗑❌🚫😠😡🤬👿😤😒🙄😑🥱😴🙁☹😕😞😔😟😢😣😖😫😩😰😨🤢🤮🤦😾😿"


def is_positive(text: str) -> bool:
    """Judge a text by its opening `CHARACTERS_READ` characters."""
    return bool(_analyser().polarity_scores(text[:CHARACTERS_READ])["compound"] >= POSITIVE_FROM)


@cache
def _analyser() -> SentimentIntensityAnalyzer:
    analyser = SentimentIntensityAnalyzer()
    # Skin tones and the marks that join emoji have no meaning of their own.
    marks = "\N{VARIATION SELECTOR-16}\N{ZERO WIDTH JOINER}🏻🏼🏽🏾🏿"
    analyser.emojis = dict.fromkeys([*analyser.emojis, *marks], " ")
    analyser.emojis |= dict.fromkeys(PRAISING, "good ") | dict.fromkeys(BLAMING, "bad ")
    return analyser
