"""An experiment's data, front end's tables and scores, read for evaluation."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from emosv.config.loading import to_yaml
from emosv.corpus import About
from emosv.corpus.trial_lists import (
    Duplicate,
    Hashes,
    by_enrolment_emotion,
    require_both_kinds,
    without_duplicates,
)
from emosv.errors import EmosvError
from emosv.evaluation.evaluation import Evaluation, OnDemand
from emosv.evaluation.presentation import Presentation
from emosv.io.archives import read_vectors
from emosv.io.data import PARTS, Utterance, read_data
from emosv.io.pairs import read_scores
from emosv.io.tables import read_numbers, read_table
from emosv.io.trials import Trials, read_trials
from emosv.options import Config
from emosv.pipeline.choices import chosen_systems
from emosv.pipeline.parts import parts_in
from emosv.pipeline.step import Step
from emosv.pipeline.systems import Trained
from emosv.pipeline.training import system_name
from emosv.streams import standalone_streams
from emosv.systems import System
from emosv.types import Array

BY_EMOTION = "by_enrolment_emotion"  # the emotion matrix's further scores, beside a system's own


def _gives_llrs(name: str) -> bool:
    """A back end's name may start with its stream's, so the longest registered ending counts."""
    endings = [kind for kind in System.registry if f"_{name}".endswith(f"_{kind}")]
    return bool(endings) and System.registry[max(endings, key=len)].gives_llrs


@dataclass(frozen=True)
class Experiment:
    data_dir: Path
    feats_dir: Path
    scores_dir: Path

    @classmethod
    def at(cls, exp: Path) -> Experiment:
        """For tools that are given a whole experiment."""
        return cls(exp / "data", exp / "feats", exp / "scores")

    @property
    def folder(self) -> Path:
        return self.scores_dir.parent

    @cached_property
    def about(self) -> About:
        return About.read(self.data_dir)

    @cached_property
    def parts(self) -> dict[str, list[Utterance]]:
        return {part: read_data(self.data_dir / part) for part in parts_in(self.data_dir)}

    def _hashes(self, part: str) -> Hashes:
        return read_table(path) if (path := self.feats_dir / part / "utt2hash").exists() else {}

    @cached_property
    def _checked(self) -> tuple[Trials, list[Duplicate]]:
        enroll, tests = (read_data(self.data_dir / part) for part in PARTS[1:])
        listed = read_trials(self.data_dir / "trials", enroll, tests)
        trials, duplicates = without_duplicates(listed, *map(self._hashes, PARTS))
        require_both_kinds(trials, duplicates)
        return trials, duplicates

    @property
    def trials(self) -> Trials:
        """Those of the data folder, but for any that a duplicate recording spoils."""
        return self._checked[0]

    @property
    def duplicates(self) -> list[Duplicate]:
        return self._checked[1]

    def trials_by_enrolment_emotion(self) -> Trials | None:
        further, hashes = by_enrolment_emotion(self.trials), self._hashes("test")
        return further and without_duplicates(further, {}, hashes, hashes)[0]

    @cached_property
    def systems(self) -> list[str]:
        """Those that stage 8 scored, in the config's order."""
        if not (names := list(read_table(self.scores_dir / "systems"))):
            raise EmosvError(f"{self.scores_dir}: no system was scored")
        return names

    @cached_property
    def seconds(self) -> dict[str, dict[str, float]]:
        return {part: read_numbers(self.feats_dir / part / "utt2dur") for part in self.parts}

    def listed(self, table: str) -> list[list[str]]:
        """Part, utterance and remark of each line of stage 2's `skipped` or `narrowband`."""
        tables = {part: read_table(self.feats_dir / part / table) for part in self.parts}
        return [[part, key, remark] for part in tables for key, remark in tables[part].items()]

    @cached_property
    def enrolment_criteria(self) -> dict[str, int]:
        path = self.data_dir / "criteria.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    @cached_property
    def attributes(self) -> Array:
        return np.array([test.attributes for test in self.trials.tests])

    @cached_property
    def reliability(self) -> Array:
        """Of each test recording, by `final`; 0 for one that was skipped."""
        values = read_numbers(self.scores_dir / "final/utt2reliability")
        return np.array([values.get(test.id, 0) for test in self.trials.tests])

    def scores(self, system: str) -> Array:
        return read_scores(self.scores_dir / system / "scores", self.trials)

    def _speaker_seconds(self) -> dict[str, float]:
        if (whole := self.data_dir / "spk2dur").exists():
            return read_numbers(whole)
        amounts = defaultdict[str, float](float)
        for part, utterances in self.parts.items():
            for utterance in utterances:
                amounts[utterance.speaker] += self.seconds[part].get(utterance.id, 0)
        return amounts

    def _cross_emotion(self) -> Evaluation | None:
        files = [path for s in self.systems if (path := self.scores_dir / s / BY_EMOTION).exists()]
        if not (files and (trials := self.trials_by_enrolment_emotion())):
            return None
        return Evaluation(
            self.about, trials, {f.parent.name: read_scores(f, trials) for f in files}
        )

    def evaluation(self) -> Evaluation:
        reliability = self.scores_dir / "final/utt2reliability"
        return Evaluation(
            self.about,
            self.trials,
            OnDemand({system: partial(self.scores, system) for system in self.systems}),
            train=self.parts.get("train", []),
            seconds=self.seconds["test"],
            speaker_seconds=self._speaker_seconds(),
            reliability=read_numbers(reliability) if "final" in self.systems else {},
            skipped=self.listed("skipped"),
            narrowband=self.listed("narrowband"),
            duplicates=self.duplicates,
            cross_emotion=self._cross_emotion(),
            left_out=read_table(self.scores_dir / "left_out"),
            enrolment_criteria=self.enrolment_criteria,
            llr_systems=set(filter(_gives_llrs, self.systems)),
        )


def vectors_in(stream_dir: Path) -> dict[str, Array]:
    """The enrolment's and the tests' vectors of one of the folder's streams: i-vectors, if any."""
    found = sorted(scp.name for scp in stream_dir.glob("test/*.scp") if scp.stem != "feats")
    names = sorted(found, key=lambda name: name != "ivector.scp")[:1]
    scps = (stream_dir / part / name for name in names for part in ("test", "enroll"))
    return {key: vector for scp in scps for key, vector in read_vectors(scp).items()}


def report_presentation(config: Config, scored: Iterable[str] = ()) -> Presentation:
    """Check the settings under `report` against the config's systems and those that were scored."""
    systems, report = set(scored), config.report
    for name, kind in chosen_systems(config).items():
        on_streams = (system_name(stream, name) for stream in standalone_streams(config))
        for listed in on_streams if kind.inputs == "vectors" else [name]:
            row = Trained(listed, name, Path())
            systems |= {listed, row.asnorm_name} if row.has_asnorm(config) else {listed}
    # One list of names may serve experiments with different systems.
    absent = System.registry.keys() - systems
    names = [entry for entry in report.names if entry.partition("=")[0].strip() not in absent]
    options = report.columns, report.digits, names, report.baseline
    return Presentation.parse(*options, systems, "report.")


def write_outcome(step: Step, evaluation: Evaluation, report_dir: Path) -> None:
    """The report, and results.json beside its folder."""
    from emosv.evaluation.report import write_evaluation  # scoring need not wait for matplotlib

    config, results = step.config, report_dir.parent / "results.json"
    write_evaluation(
        evaluation,
        results,
        report_dir,
        config.decision,
        config.report.bootstrap,
        to_yaml(config),
        report_presentation(config, evaluation.scores),
    )
