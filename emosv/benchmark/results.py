"""Run every system on every corpus in every condition, and measure the scores."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from emosv.benchmark.conditions import Condition
from emosv.benchmark.peers import PeerData, Scored
from emosv.benchmark.protocol import Protocol, enrolment_of
from emosv.benchmark.scoring import extract_condition
from emosv.deploy.model import Model
from emosv.evaluation.bootstrap import Bootstrap, Measure
from emosv.evaluation.partitions import ALL, whole
from emosv.io.data import Utterance
from emosv.io.trials import Trials
from emosv.options import DecisionOptions

MEASURES = "eer", "min_dcf", "cllr", "min_cllr", "false_alarm", "miss"
DCF = DecisionOptions(target_prior=0.05, miss_cost=1, false_alarm_cost=1)  # alike for all systems
REPLICATES = 1000


@dataclass(frozen=True)
class System:
    name: str
    scorer: Model | Sequence[str]  # or a peer's command
    description: str
    threshold: float | None = None

    @property
    def gives_llrs(self) -> bool:
        return isinstance(self.scorer, Model) and self.scorer.gives_llrs


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]  # by measure; NaN where the system cannot back one
    eer: Measure
    unusable: dict[str, str]


Results = dict[tuple[str, str, str], Result]  # by system, corpus and condition


@dataclass(frozen=True)
class Benchmark:
    systems: Sequence[System]
    protocols: Sequence[Protocol]
    conditions: Sequence[Condition]
    peer_training: Sequence[Utterance] = ()

    def run(self) -> Results:
        models = {s.name: s.scorer for s in self.systems if isinstance(s.scorer, Model)}
        peers = {s.name: s.scorer for s in self.systems if not isinstance(s.scorer, Model)}
        cases, scored = list(product(self.protocols, self.conditions)), []
        with tempfile.TemporaryDirectory(prefix="emosv-") as folder:
            data = PeerData(Path(folder), self.peer_training) if peers else None
            for number, (protocol, condition) in enumerate(cases, 1):
                trials = protocol.trials_of(condition)
                title, clips = f"{protocol.name}, {condition.name}", count_clips(trials)
                print(f"{number}/{len(cases)} {title}: {clips:,} clips", file=sys.stderr)
                made = extract_condition(models, data, trials, condition, title)
                scored.append({name: made[name].score(models[name].score_list) for name in models})
            if data:
                data.write_tables()
                for name, words in peers.items():
                    print(f"the peer {name} runs", file=sys.stderr)
                    for by_system, result in zip(scored, data.run(name, words), strict=True):
                        by_system[name] = result
        results = Results()
        for (protocol, condition), by_system in zip(cases, scored, strict=True):
            bootstrap = Bootstrap(protocol.trials_of(condition), DCF, REPLICATES)
            for system in self.systems:
                key = system.name, protocol.name, condition.name
                results[key] = measure(system, bootstrap, by_system[system.name])
        return results


def count_clips(trials: Trials) -> int:
    return len(enrolment_of(trials)) + len(trials.tests)


def measure(system: System, bootstrap: Bootstrap, scored: Scored) -> Result:
    is_target = bootstrap.trials.is_target
    measures = bootstrap.summarise(scored.scores, whole(bootstrap.trials))[ALL].measures
    backed = ["eer", "min_dcf", "min_cllr", *["cllr"] * system.gives_llrs]
    figures = dict.fromkeys(MEASURES, np.nan) | {name: measures[name].value for name in backed}
    if system.threshold is not None:
        accepted = scored.scores > system.threshold
        figures["false_alarm"] = 100 * float(accepted[~is_target].mean())
        figures["miss"] = 100 * float((~accepted[is_target]).mean())
    return Result(figures, measures["eer"], scored.unusable)
