"""The errors that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class EmosvError(Exception):
    """Bad input or settings. Commands print the message and no traceback."""


class UnusableAudio(EmosvError):
    """A readable recording that holds too little speech, or sound that is not speech."""


class CannotTrain(EmosvError):
    """The training data lacks what one system needs. That system is left out; the rest run."""


def missing_extra(name: str) -> EmosvError:
    return EmosvError(
        f"this needs emosv's extra '{name}'. In its checkout: pip install '.[{name}]'"
    )


def nearest(word: str, valid: Iterable[str]) -> str:
    """Return a hint that names the valid word closest to a mistyped one."""
    matches = get_close_matches(word, list(valid), n=1, cutoff=0)
    return f"did you mean '{matches[0]}'?" if matches else ""
