"""Emotions, genders and attribute ratings, in one spelling each."""

import math
from collections.abc import Sequence

from emosv.errors import EmosvError

NEUTRAL = "neutral"
UNKNOWN = "unknown"
FEMALE, MALE = "female", "male"
ATTRIBUTES = ("arousal", "valence", "dominance")
UNRATED = (math.nan,) * len(ATTRIBUTES)
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-")

_SPELLINGS = {
    NEUTRAL: ("neu", "neut", "neutrality"),
    "anger": ("ang", "angry"),
    "boredom": ("bor", "bored"),
    "contempt": ("con", "contemptuous"),
    "disgust": ("dis", "disgusted"),
    "excitement": ("exc", "excited"),
    "fear": ("fea", "fearful", "afraid"),
    "frustration": ("fru", "frustrated"),
    "happiness": ("hap", "happy"),
    "sadness": ("sad",),
    "surprise": ("sur", "surprised"),
    UNKNOWN: ("xxx", "oth", "other", *MISSING),
}
EMOTIONS = set(_SPELLINGS) - {UNKNOWN}
_CANONICAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_GENDERS = {
    **dict.fromkeys(("f", "w", "woman", "women"), FEMALE),
    **dict.fromkeys(("m", "man", "men"), MALE),
    **dict.fromkeys(("u", "unk", "?", *MISSING), UNKNOWN),
}


def _word(label: str) -> str:
    return "_".join(label.lower().rstrip(".").split())


def emotion_name(label: str) -> str:
    """`NEU`, `Neutral` and `neutral` are one label. Labels not listed are kept, in lower case."""
    return _CANONICAL.get(_word(label), _word(label))


def gender_name(label: str) -> str:
    """`F`, `Female` and `woman` are one label. Labels not listed are kept, in lower case."""
    return _GENDERS.get(_word(label), _word(label))


def neutral_first(emotions: Sequence[str]) -> list[str]:
    """Return the distinct known emotions, in the order of every table."""
    return sorted(set(emotions) - {UNKNOWN}, key=lambda name: (name != NEUTRAL, name))


def neutral_or_unlabelled(emotions: Sequence[str]) -> list[bool]:
    """Return which utterances may enrol: those labelled neutral or, if none has a label, all.

    Among labelled speech, what has no label or the label `other` is not taken to be neutral.
    """
    wanted = UNKNOWN if set(emotions) == {UNKNOWN} else NEUTRAL
    return [emotion == wanted for emotion in emotions]


def number(text: str, where: str) -> float:
    """Parse a rating or a time.

    Neither is written with thousands marks, so a comma is a decimal one.
    """
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise EmosvError(f"{where}: '{text}' is not a number") from None


def ratings(texts: Sequence[str], where: str) -> tuple[float, ...]:
    """Arousal, valence and dominance on the 1-7 scale; NaN for one that was not rated."""
    values = tuple(math.nan if text.lower() in MISSING else number(text, where) for text in texts)
    for name, text, value in zip(ATTRIBUTES, texts, values, strict=True):
        if value < 1 or value > 7:
            raise EmosvError(f"{where}: {name} '{text}' is outside 1-7; convert it to that scale")
    return values
