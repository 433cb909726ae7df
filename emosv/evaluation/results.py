"""Every system measured on every subset of the trials, and results.json."""

import base64
import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from emosv.evaluation import breakdowns, metrics, partitions
from emosv.evaluation.bootstrap import Bootstrap, Measure, Summary, pairing_digest
from emosv.evaluation.evaluation import Evaluation
from emosv.evaluation.near_copies import NearCopy, near_copies
from emosv.evaluation.partitions import ALL, SAME_GENDER, Partition
from emosv.evaluation.presentation import THRESHOLDS, Presentation
from emosv.evaluation.significance import Compared, paired_test
from emosv.io.files import write_text
from emosv.io.labels import neutral_first
from emosv.options import DecisionOptions
from emosv.types import Array

Breakdown = dict[str, Summary]  # by the subset's name
EmotionMatrix = dict[str, Breakdown]  # by enrolment emotion, then by test emotion
Differences = dict[str, Compared]  # by measure

COMPARED = ("eer", "eer_kaldi", "identification")
AS_NAMED = Presentation()


@dataclass(frozen=True)
class SystemResults:
    overall: Summary
    by_emotion: Breakdown
    same_gender: Summary | None
    by_gender: Breakdown
    by_label: dict[str, Breakdown]
    det: tuple[Array, Array]  # miss and false alarm rates
    thresholds: dict[str, float]
    gives_llrs: bool
    target_scores: Array


def _summaries(bootstrap: Bootstrap, scores: Array, llrs: bool, partition: Partition) -> Breakdown:
    summaries = bootstrap.summarise(scores, partition)
    return {name: s if llrs else s.without_llr_measures() for name, s in summaries.items()}


def _measure_systems(
    evaluation: Evaluation, decision: DecisionOptions, replicates: int
) -> dict[str, SystemResults]:
    trials, declared = evaluation.trials, evaluation.llr_systems
    bootstrap = Bootstrap(trials, decision, replicates)
    whole, emotions = partitions.whole(trials), partitions.by_test_emotion(trials)
    same_gender, genders = partitions.same_gender(trials), partitions.by_gender(trials)
    labels = partitions.by_label(trials)

    def measure(system: str, scores: Array) -> SystemResults:
        llrs = metrics.look_like_llrs(scores) if declared is None else system in declared
        summarise = partial(_summaries, bootstrap, scores, llrs)
        thresholds = metrics.thresholds(scores, trials.is_target, decision)
        return SystemResults(
            summarise(whole)[ALL],
            summarise(emotions),
            summarise(same_gender).get(SAME_GENDER),
            summarise(genders),
            {label: summarise(partition) for label, partition in labels.items()},
            metrics.det_steps(scores, trials.is_target),
            dict(zip(THRESHOLDS, thresholds, strict=True)),
            llrs,
            scores[trials.is_target],
        )

    systems = tqdm(evaluation.scores.items(), "systems", leave=False, delay=2, disable=None)
    return {system: measure(system, scores) for system, scores in systems}


def _emotion_matrix(
    evaluation: Evaluation, decision: DecisionOptions, replicates: int, llrs: bool
) -> EmotionMatrix:
    """Return the headline system's results by enrolment emotion and test emotion.

    Where the main trials give one row or none, further trials give the other rows. A row of the
    main trials is never replaced: one condition has one figure.
    """
    system, matrix = evaluation.headline, EmotionMatrix()
    for source in (evaluation, evaluation.cross_emotion):
        if source and system in source.scores and len(matrix) < 2:
            if not (rows := partitions.by_emotion_pair(source.trials)):
                continue
            bootstrap, scores = (
                Bootstrap(source.trials, decision, replicates),
                source.scores[system],
            )
            for emotion in rows.keys() - matrix:
                matrix[emotion] = _summaries(bootstrap, scores, llrs, rows[emotion])
    return {emotion: matrix[emotion] for emotion in neutral_first(list(matrix))}


@dataclass(frozen=True)
class Results:
    evaluation: Evaluation
    decision: DecisionOptions
    replicates: int
    systems: dict[str, SystemResults]
    emotion_matrix: EmotionMatrix
    presentation: Presentation

    @classmethod
    def measure(
        cls,
        evaluation: Evaluation,
        decision: DecisionOptions,
        replicates: int,
        presentation: Presentation = AS_NAMED,
    ) -> Results:
        given = evaluation, decision, replicates
        systems = _measure_systems(*given)
        matrix = _emotion_matrix(*given, systems[evaluation.headline].gives_llrs)
        return cls(*given, systems, matrix, presentation)

    @property
    def baseline(self) -> str | None:
        """The system that the config names as the baseline, unless training left it out."""
        return self.presentation.baseline if self.presentation.baseline in self.systems else None

    @property
    def headline_name(self) -> str:
        return self.presentation.shown(self.evaluation.headline)

    @property
    def headline(self) -> SystemResults:
        return self.systems[self.evaluation.headline]

    @property
    def emotions(self) -> list[str]:
        return list(self.headline.by_emotion)

    @property
    def matrix_columns(self) -> list[str]:
        return neutral_first([emotion for row in self.emotion_matrix.values() for emotion in row])

    @cached_property
    def headline_scores(self) -> Array:
        return self.evaluation.scores[self.evaluation.headline]

    @cached_property
    def utterance_eer(self) -> Array:
        """The headline system's utterance EER for each test, in percent."""
        return 100 * metrics.per_test(self.evaluation.trials, self.headline_scores)[1]

    @cached_property
    def eer_by_percent_kept(self) -> dict[int, float]:
        """The headline system's EER on the most reliable tests. A skipped one has reliability 0."""
        trials, known = self.evaluation.trials, self.evaluation.reliability
        if not known:
            return {}
        reliability = np.array([known.get(test.id, 0) for test in trials.tests])
        return breakdowns.eer_by_share_kept(trials, self.headline_scores, reliability)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each later system with each earlier one."""
        return [(later, earlier) for earlier, later in itertools.combinations(self.systems, 2)]

    def difference(self, system: str, other: str, emotion: str | None = None) -> Differences:
        """Return the first system minus the second, over all trials or one test emotion's."""
        first, second = (
            (measured.by_emotion[emotion] if emotion else measured.overall).measures
            for measured in (self.systems[system], self.systems[other])
        )
        return {name: paired_test(first[name] - second[name]) for name in COMPARED}

    @cached_property
    def near_copies(self) -> dict[str, NearCopy]:
        return near_copies({name: system.target_scores for name, system in self.systems.items()})

    @property
    def cautions(self) -> list[str]:
        shown, said = self.presentation.shown, self.evaluation.cautions
        if self.presentation.baseline and not self.baseline:
            said.append(f"The baseline, {shown(self.presentation.baseline)}, has no scores.")
        return said + [
            f"{shown(system)} and {shown(original)} differ in only {changed:,} of {total:,} target "
            "scores. The method that sets them apart hardly acts here, so these figures do not "
            "show whether it helps where it does act."
            for system, (original, changed, total) in self.near_copies.items()
        ]


def _measures_json(measures: Mapping[str, Measure]) -> dict[str, Any]:
    intervals = {name: m.estimate[1:] for name, m in measures.items() if len(m.replicates)}
    return {name: measure.value for name, measure in measures.items()} | {"intervals": intervals}


def _differences_json(differences: Differences) -> dict[str, Any]:
    return {name: test.estimate.value for name, test in differences.items()} | {
        "intervals": {name: test.estimate[1:] for name, test in differences.items()},
        "p_values": {name: test.p for name, test in differences.items()},
    }


def _pairing(results: Results) -> dict[str, Any]:
    """Keep each system's EER in every draw, to test it against another experiment's."""
    eers = {name: system.overall.measures["eer"] for name, system in results.systems.items()}
    return {
        "trials": pairing_digest(results.evaluation.trials),
        "speakers": eers[results.evaluation.headline].speakers,
        "eer": {
            name: base64.b64encode(eer.replicates.astype("<f4").tobytes()).decode()
            for name, eer in eers.items()
        },
    }


def _plain(value: Any) -> Any:
    """Convert a value to what JSON can hold, which excludes NaN."""
    if isinstance(value, Summary):
        counts = {"trials": value.trials, "target_trials": value.target_trials}
        return _plain(_measures_json(value.measures) | counts)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    return value


def write_results(results: Results, path: Path) -> None:
    evaluation, decision = results.evaluation, results.decision
    tree = {
        "corpus": evaluation.about.name,
        "synthetic": evaluation.about.synthetic,
        "protocol": evaluation.about.protocol,
        "folds": len(evaluation.folds) or 1,
        "cautions": results.cautions,
        "headline": evaluation.headline,
        "baseline": results.baseline,
        "trials": results.headline.overall.trials,
        "target_trials": results.headline.overall.target_trials,
        "decision": {
            "target_prior": decision.target_prior,
            "miss_cost": decision.miss_cost,
            "false_alarm_cost": decision.false_alarm_cost,
        },
        "systems": {
            name: {
                **_plain(system.overall),
                **system.thresholds,
                "llrs": system.gives_llrs,
                "by_emotion": system.by_emotion,
                "same_gender": system.same_gender,
                "by_gender": system.by_gender,
                "by_label": system.by_label,
            }
            for name, system in results.systems.items()
        },
        "emotion_matrix": results.emotion_matrix,
        "differences": {
            " - ".join(pair): _differences_json(results.difference(*pair))
            | {
                "by_emotion": {
                    emotion: _differences_json(results.difference(*pair, emotion))
                    for emotion in results.emotions
                }
            }
            for pair in results.pairs
        },
        "near_copies": {name: copy._asdict() for name, copy in results.near_copies.items()},
        "eer_by_percent_kept": results.eer_by_percent_kept,
        "enrolment_criteria": evaluation.enrolment_criteria,
        "shared_speakers": evaluation.shared_speakers,
        "left_out": evaluation.left_out,
        "skipped": evaluation.skipped,
        "duplicates": evaluation.duplicates,
        "pairing": _pairing(results),
    }
    write_text(path, json.dumps(_plain(tree), indent=1, ensure_ascii=False))
