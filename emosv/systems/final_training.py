"""Training `final`.

Calibration and reliability are learned from trials among training speakers, each scored by
subsystems that were trained without those speakers.
"""

from collections.abc import Sequence

import numpy as np

from emosv.augment.kinds import PLAIN
from emosv.errors import CannotTrain
from emosv.options import Config
from emosv.systems import reliability
from emosv.systems.conditions import Conditions
from emosv.systems.data import TrainingSets, fullest
from emosv.systems.ensemble import Ensemble
from emosv.systems.final import Condition, Final
from emosv.systems.folds import emotion_names
from emosv.systems.held_out import HeldOut


def _require_both_kinds(blocks: Sequence[HeldOut]) -> None:
    for block in blocks:
        clean = (block.of_enrolment("kind") == PLAIN) & (block.of_test("kind") == PLAIN)
        targets, nontargets = (
            block.evidence.trials.test[clean & (block.is_target == kind)] for kind in (True, False)
        )
        if len(np.intersect1d(targets, nontargets)):
            return
    raise CannotTrain("it needs training speakers with a neutral utterance and another one")


def train_final(sets: TrainingSets, blocks: Sequence[HeldOut], config: Config) -> Final:
    _require_both_kinds(blocks)
    ensemble, held_out = Ensemble.train(sets, emotion_names(sets), config), HeldOut.joined(blocks)
    conditions = Conditions(ensemble, held_out, config, len(np.unique(fullest(sets).speakers)))
    in_domain = conditions.in_domain()
    others = conditions.others(in_domain)

    threshold = config.decision.threshold
    outcomes = {
        name: reliability.Outcomes(own.trials, own.calibration(own.trials.evidence))
        for name, own in ({"": in_domain} | others).items()
    }
    chance = reliability.of_decisions(list(outcomes.values()), threshold)
    return Final(
        ensemble,
        in_domain.calibration,
        {
            name: Condition(own.ramps, own.calibration, outcomes[name].shift(chance, threshold))
            for name, own in others.items()
        },
        chance,
        outcomes[""].shift(chance, threshold, single=True),
        reliability.of_emotions(held_out, ensemble.quality.emotion.emotions),
        config.final.least_emotion_probability,
    )
