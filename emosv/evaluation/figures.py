"""The figures of verification performance, each with its caption."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from emosv.evaluation import metrics, partitions, plots
from emosv.evaluation.results import Results
from emosv.io.labels import NEUTRAL, UNKNOWN
from emosv.io.trials import REJECTED
from emosv.types import Array

FEW_CURVES = 5  # of systems, when they outnumber the colours
MAX_EMOTION_CURVES = 10
PRIOR_LOG_ODDS = np.linspace(-7, 7, 141)


@dataclass(frozen=True)
class Exhibit:
    name: str
    caption: str
    figure: Figure | None  # None: the caption says why it cannot be drawn


def _spread(eers: dict[str, float], count: int) -> list[str]:
    """Return at most that many names, evenly spaced in rank from the best to the worst."""
    ranked = sorted(eers, key=eers.__getitem__)
    ranks = np.linspace(0, len(ranked) - 1, min(count, len(ranked)))
    return [ranked[round(rank)] for rank in ranks]


def _system_det(results: Results) -> Exhibit:
    systems, name = results.systems, results.presentation.shown
    wanted = results.evaluation.headline, results.baseline or "plda"
    fixed = [system for system in dict.fromkeys(wanted) if system in systems]
    others = {
        key: s.overall.measures["eer"].value for key, s in systems.items() if key not in fixed
    }
    count = len(systems) if len(systems) <= len(plots.COLOURS) else FEW_CURVES
    spread = _spread(others, count - len(fixed))
    caption = "DET curves over all trials."
    if len(spread) < len(others):
        named = " and ".join(map(name, fixed))
        caption += f" Beside {named} are {len(spread)} others, from the best to the worst."
    return Exhibit("det", caption, plots.det({name(s): systems[s].det for s in fixed + spread}))


def _histograms(results: Results) -> Exhibit:
    trials, scores = results.evaluation.trials, results.headline_scores
    emotion = np.array([test.emotion for test in trials.tests])
    neutral = trials.is_target & (emotion == NEUTRAL)[trials.test]
    emotional = trials.is_target & ~np.isin(emotion, [NEUTRAL, UNKNOWN])[trials.test]
    classes = {"target": trials.is_target}
    if neutral.any() and emotional.any():
        classes = {"target, neutral test": neutral, "target, emotional test": emotional}
    scored = scores > REJECTED
    samples: dict[str, Array] = {
        name: scores[rows & scored]
        for name, rows in ({"nontarget": ~trials.is_target} | classes).items()
        if (rows & scored).any()
    }
    if not samples:
        return Exhibit("scores", "No trial was scored.", None)
    caption = f"Score distributions of {results.headline_name}."
    return Exhibit("scores", caption, plots.score_histograms(samples))


def _bayes_error(results: Results) -> Exhibit:
    if not results.headline.gives_llrs:
        why = f"{results.headline_name} gives no log-likelihood ratios, and so no Bayes error rate."
        return Exhibit("bayes_error", why, None)
    actual, minimum = metrics.bayes_error_rates(
        results.headline_scores, results.evaluation.trials.is_target, PRIOR_LOG_ODDS
    )
    caption = (
        f"Normalised Bayes error rate of {results.headline_name}, with its scores read as "
        "log-likelihood ratios. The gap between the curves is the calibration loss. At the "
        "vertical line they are actDCF and minDCF."
    )
    figure = plots.bayes_error(PRIOR_LOG_ODDS, actual, minimum, -results.decision.threshold)
    return Exhibit("bayes_error", caption, figure)


def detection(results: Results) -> Iterator[Exhibit]:
    yield _system_det(results)
    yield _histograms(results)
    yield _bayes_error(results)
    if curve := results.eer_by_percent_kept:
        caption = f"EER of {results.headline_name} without its least reliable tests."
        yield Exhibit("reliability", caption, plots.share_kept(curve))
    if (learning := results.evaluation.learning_curve) and learning.losses:
        caption = (
            "Fine-tuning the encoder: its training loss, and the EER of held-out speakers. The "
            f"weights of step {learning.kept_step} are kept."
        )
        yield Exhibit("learning_curve", caption, plots.learning_curve(learning))


def by_emotion(results: Results) -> Iterator[Exhibit]:
    system, trials = results.headline_name, results.evaluation.trials
    eers = {
        emotion: summary.measures["eer"].estimate
        for emotion, summary in results.headline.by_emotion.items()
        if 0 < summary.target_trials < summary.trials
    }
    if not eers:
        return
    caption = f"EER of {system} by test emotion, with 95% intervals, as in the table."
    yield Exhibit("emotions", caption, plots.eers(eers))

    partition, curves = partitions.by_test_emotion(trials), {}
    shown = _spread({emotion: eer.value for emotion, eer in eers.items()}, MAX_EMOTION_CURVES)
    for subset, emotion in enumerate(partition.names):
        if emotion in shown:
            rows = partition.subset == subset
            curves[emotion] = metrics.det_steps(
                results.headline_scores[rows], trials.is_target[rows]
            )
    yield Exhibit("det_emotions", f"DET curves of {system} by test emotion.", plots.det(curves))

    if len(matrix := results.emotion_matrix) > 1:
        columns = results.matrix_columns
        values = [
            [row[e].measures["eer"].value if e in row else np.nan for e in columns]
            for row in matrix.values()
        ]
        caption = f"EER (%) of {system} by enrolment emotion and test emotion."
        yield Exhibit("eer_matrix", caption, plots.matrix(list(matrix), columns, np.array(values)))
