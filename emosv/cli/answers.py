"""What `verify` and `identify` share: their recognizer, and how answers are shown."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict

from emosv.cli.arguments import COSTS
from emosv.deploy.answers import Answer
from emosv.deploy.recognizer import Recognizer
from emosv.errors import EmosvError
from emosv.io.labels import UNKNOWN


def open_recognizer(arguments: Namespace) -> Recognizer:
    rule = {name: getattr(arguments, name) for name in (*COSTS, "threshold")}
    return Recognizer(arguments.model, arguments.speakers, plugins=arguments.plugin, **rule)


def as_fields(answer: Answer) -> dict[str, object]:
    """For JSON, which has no infinity."""
    fields = asdict(answer) | ({"threshold": None} if answer.threshold == -math.inf else {})
    if fields.pop("candidates"):
        fields["candidates"] = [each._asdict() for each in answer.candidates]
    return fields


def as_text(answer: Answer) -> str:
    """It leaves out what the model does not give."""
    kind, digits = ("cosine", 3) if answer.llr is None else ("llr", 2)
    speaker = answer.speaker or "(no match)" * bool(answer.candidates and answer.decision)
    words = [
        " ".join(filter(None, [answer.decision, speaker])),
        f"{kind} {answer.score:.{digits}f}",
    ]
    if answer.threshold == -math.inf:
        words[-1] += " (closed set)"
    elif answer.threshold is not None:
        words[-1] += f" (threshold {answer.threshold:.{digits}f})"
    if answer.emotion_probability is not None:
        probability = f" ({answer.emotion_probability:.2f})" * (answer.emotion != UNKNOWN)
        words.append(f"emotion {answer.emotion}{probability}")
    if answer.reliability is not None:
        words.append(f"reliability {answer.reliability:.2f}")
    closest = ", ".join(f"{name} {score:.{digits}f}" for name, score in answer.candidates)
    clauses = ", ".join(filter(None, words)), closest and f"closest: {closest}", answer.warning
    return "; ".join(filter(None, clauses))


def show(names: Iterable[object], answers: Iterable[Answer | EmosvError], as_json: bool) -> int:
    """The exit status. One bad file does not cost the answers for the others."""
    status = 0
    for name, answer in zip(names, answers, strict=True):
        if isinstance(answer, EmosvError):
            print(f"error: {answer}", file=sys.stderr)
            status = 1
        elif as_json:
            print(json.dumps({"audio": str(name)} | as_fields(answer)), flush=True)
        else:
            print(f"{name}: {as_text(answer)}", flush=True)
    return status
