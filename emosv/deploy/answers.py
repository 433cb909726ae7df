"""The answer to one trial, and the rule that decides it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, NamedTuple, Self

import msgspec

from emosv.deploy.model import Model
from emosv.errors import EmosvError
from emosv.options import DecisionOptions
from emosv.systems.base import Scores


class Candidate(NamedTuple):
    speaker: str
    llr: float


class CosineCandidate(NamedTuple):
    """Of a bare encoder."""

    speaker: str
    score: float


@dataclass(frozen=True)
class Answer:
    """A field is None where the model cannot back it."""

    speaker: str | None
    """Who was claimed, or who was identified. None: no enrolled speaker matches."""
    llr: float | None
    """Natural log of how much likelier the audio is from the claimed, or closest, speaker."""
    decision: Literal["accept", "reject"] | None
    emotion: str
    """Predicted from the audio; "unknown" if the model is unsure or out of its domain."""
    reliability: float | None
    """The probability of a right decision in trials like this one, true and false claims alike."""
    threshold: float | None
    """The `score` above which the decision is to accept."""
    candidates: tuple[Candidate | CosineCandidate, ...] = ()
    """The closest speakers, best first, also when `identify` rejects them all."""
    emotion_probability: float | None = None
    """The probability that the likeliest emotion is the right one."""
    warning: str | None = None
    """Why the model cannot judge this trial and has lowered its `llr`, with the cure."""
    score: float = math.nan
    """The `llr`, or a bare encoder's cosine."""


@dataclass(frozen=True)
class DecisionRule:
    """A threshold that the user gave, or else Bayes's for llrs. A cosine has none of its own."""

    given: float | None
    costs: DecisionOptions | None

    @classmethod
    def of(cls, model: Model, threshold: float | None, costs: Mapping[str, float | None]) -> Self:
        """`costs` has any of the prior and the costs that replace the model's."""
        chosen = {name: float(value) for name, value in costs.items() if value is not None}
        if threshold is not None and not math.isfinite(threshold):
            raise EmosvError(f"the threshold must be a number, not {threshold}")
        if chosen and not model.gives_llrs:
            raise EmosvError(
                "a prior and costs need llrs, and a bare encoder gives cosines. Give a threshold, "
                "or make a model of it with `emosv calibrate`"
            )
        if chosen and threshold is not None:
            raise EmosvError("give a threshold, or a prior and costs, and not both")
        try:
            values = msgspec.structs.asdict(model.packed.manifest.decision) | chosen
            return cls(
                threshold, msgspec.convert(values, DecisionOptions) if model.gives_llrs else None
            )
        except msgspec.ValidationError:
            raise EmosvError("target_prior must lie between 0 and 1, and a cost above 0") from None

    @property
    def threshold(self) -> float | None:
        return self.costs.threshold if self.given is None and self.costs else self.given

    def among(self, speakers: int) -> float | None:
        """For identification: high enough that a stranger is as likely as all the enrolled."""
        if self.given is not None or not (costs := self.costs):
            return self.given
        return max(costs.threshold, math.log(speakers * costs.false_alarm_cost / costs.miss_cost))


def answer_of(
    model: Model,
    scores: Scores,
    trial: tuple[int, int],
    speaker: str | None,
    threshold: float | None,
) -> Answer:
    """Answer one cell of a matrix of trials."""
    score = float(scores.values[trial])
    return Answer(
        speaker=speaker,
        llr=score if model.gives_llrs else None,
        decision=None if threshold is None else "accept" if score > threshold else "reject",
        threshold=threshold,
        score=score,
        **asdict(scores.remarks(*trial, threshold or 0)),
    )


def with_candidates(answer: Answer, ranked: Sequence[tuple[str, float]]) -> Answer:
    """An identification names its speaker only if it accepts."""
    kind = CosineCandidate if answer.llr is None else Candidate
    speaker = answer.speaker if answer.decision == "accept" else None
    return replace(answer, speaker=speaker, candidates=tuple(kind(*pair) for pair in ranked))
