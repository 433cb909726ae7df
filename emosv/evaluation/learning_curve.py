"""What fine-tuning an encoder leaves for the report."""

from pathlib import Path

import msgspec

CURVE = "learning_curve.json"


class LearningCurve(msgspec.Struct, frozen=True):
    losses: list[float]  # of each step
    checks: dict[int, tuple[float, float]]  # the EER and minCllr of held-out speakers, by step
    kept_step: int  # 0 if the original weights were the best


def read_learning_curve(folder: Path) -> LearningCurve | None:
    path = folder / CURVE
    return msgspec.json.decode(path.read_bytes(), type=LearningCurve) if path.exists() else None
