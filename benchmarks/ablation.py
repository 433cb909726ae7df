#!/usr/bin/env python3
"""What each part of `final` gives on a corpus that is left out of its training.

The experiment must have every stream and an encoder, and its corpus is always in training. Each
other corpus is left out in turn: back ends and calibration are trained on the rest, and it is
tested as `emosv benchmark` would test it. Give development speakers. Prints a Markdown table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
from common import path

from emosv import Model, commands
from emosv.benchmark.conditions import CLEAN, all_conditions, choose
from emosv.benchmark.protocol import read_protocol
from emosv.benchmark.scoring import Extraction, extract_condition
from emosv.corpus.named import read_corpus
from emosv.deploy import calibration
from emosv.deploy.extraction import Take
from emosv.evaluation import metrics
from emosv.evaluation.tables import Cell, Table
from emosv.final.subsystems import Subsystem, train_subsystem
from emosv.final.system import Final
from emosv.final.training import FinalTraining
from emosv.io.labels import NEUTRAL
from emosv.models.trials import TrialIndex
from emosv.options import Config
from emosv.pipeline.training import TrainingData
from emosv.systems import BackEnd, Recordings, TrainingSet
from emosv.systems.data import TrainingSets, fullest
from emosv.threads import cores, in_threads

CHANNELS = ["test-telephone", "test-noisy-room"]
SHARED = ["both-gsm", "both-opus", "both-buzz-120hz", "both-room", "both-clipped"]
STREAMS = "ivector", "wideband", "narrowband", "envelope", "moments"


@dataclass(frozen=True)
class Variant:
    subsystems: Sequence[tuple[str, str]]  # a stream and a back end
    has_acoustics: bool = True
    has_shared_channels: bool = True


def on_streams(back_end: str, without: str = "") -> list[tuple[str, str]]:
    return [(stream, back_end) for stream in STREAMS if stream != without]


DEFAULT, ENCODER = on_streams("mixture_plda"), [("embedding", "emotion_cosine")]
VARIANTS = {
    "default": Variant(DEFAULT),
    **{f"without `{name}`": Variant(on_streams("mixture_plda", name)) for name in STREAMS},
    "without `acoustics`": Variant(DEFAULT, has_acoustics=False),
    "`aasr_plda` for `mixture_plda`": Variant(on_streams("aasr_plda")),
    "`plda` for `mixture_plda`": Variant(on_streams("plda")),
    "without shared channels": Variant(DEFAULT, has_shared_channels=False),
    "encoder": Variant(ENCODER, has_acoustics=False),
    "`plain_cosine` for `emotion_cosine`": Variant([("embedding", "plain_cosine")], False),
    "with PLDA on the embeddings": Variant([*ENCODER, ("embedding", "mixture_plda")], False),
    "with the default's streams": Variant(ENCODER + DEFAULT),
    "without shared channels ": Variant(ENCODER, False, has_shared_channels=False),
}


@dataclass(frozen=True)
class Corpus:
    sets: TrainingSets
    tested: dict[str, Extraction]  # by condition


def extract(model: Model, folder: Path, config: Config, conditions: Sequence[str]) -> Corpus:
    corpus = read_corpus(folder)
    if NEUTRAL not in {u.emotion for u in corpus.utterances}:  # Sadness is the calmest speech left.
        calm = [
            replace(u, emotion=NEUTRAL) if u.emotion == "sadness" else u for u in corpus.utterances
        ]
        corpus = replace(corpus, utterances=calm)
    listed = {u.id: u for u in corpus.utterances}
    clips = calibration.plan_clips([corpus.utterances], config)
    made = calibration.extract_clips(model, listed, clips, config)
    takes = {clip: take for clip, take in made.items() if isinstance(take, Take)}
    protocol = read_protocol(corpus, all_speakers=True, channel=None)
    tested = {
        c.name: extract_condition({"": model}, None, protocol.trials_of(c), c, corpus.name)[""]
        for c in choose(all_conditions(), conditions)
    }
    return Corpus(calibration.training_sets(listed, takes), tested)


def joined(corpora: Sequence[TrainingSets]) -> TrainingSets:
    """Each corpus's speakers, texts and channels are numbered apart."""
    numbered = "rows", "utterances", "speakers", "pseudo_speakers", "texts", "channels"

    def column(name: str, stream: str) -> np.ndarray:
        parts, start = [], 0
        for sets in corpora:
            values = getattr(sets[stream], name)
            if name in numbered:
                is_none = values == {"texts": -1, "channels": 0}.get(name, np.nan)
                values = np.where(is_none, values, values + start)
                start += getattr(fullest(sets), name).max() + 1
            parts.append(values)
        return np.concatenate(parts)

    return {
        stream: TrainingSet(*(column(field.name, stream) for field in fields(TrainingSet)))
        for stream in corpora[0]
    }


class Trainer:
    """The variants share each back end that they have in common."""

    def __init__(self, sets: TrainingSets, config: Config) -> None:
        self.sets, self.config, self.trained = sets, config, dict[object, Subsystem]()

    def _subsystems(self, variant: Variant, sets: TrainingSets) -> Mapping[str, Subsystem]:
        subsystems = {}
        for stream, name in variant.subsystems:
            if (key := (stream, name, sets[stream].rows.tobytes())) not in self.trained:
                kind = BackEnd.named(name)
                self.trained[key] = train_subsystem(stream, kind, sets[stream], self.config)
            subsystems[f"{stream}_{name}"] = self.trained[key]
        return subsystems

    def final(self, variant: Variant) -> Final:
        streams = [stream for stream, _ in variant.subsystems] + [
            "acoustics"
        ] * variant.has_acoustics
        sets = {name: self.sets[name] for name in streams}
        if not variant.has_shared_channels:
            sets = {name: data[data.channels == 0] for name, data in sets.items()}
        training = FinalTraining(
            sets, ["embedding"], partial(self._subsystems, variant), self.config
        )
        folds = range(len(training.folds))
        return training.final([block for fold in folds for block in training.hold_out(fold)])


def measure(final: Final, corpus: Corpus, threshold: float) -> dict[str, float]:
    def score_list(speakers: list[Recordings], tests: Recordings, trials: TrialIndex) -> np.ndarray:
        return final.score(final.enroll(speakers), tests, trials).values

    eers, false_alarms = {}, {}
    for name, extraction in corpus.tested.items():
        llrs, is_target = extraction.score(score_list).scores, extraction.trials.is_target
        eers[name] = 100 * metrics.eer(llrs, is_target)
        false_alarms[name] = 100 * np.mean(llrs[~is_target] > threshold)
        if name == CLEAN:
            cllr = metrics.cllr(llrs, is_target)
    return {
        "EER (%): clean": eers[CLEAN],
        "test in a channel": float(np.mean([eers[name] for name in CHANNELS])),
        "both sides": float(np.mean([eers[name] for name in SHARED])),
        "highest false-alarm rate (%)": float(max(false_alarms.values())),
        "clean Cllr": cllr,
    }


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("exp_dir", type=path)
    parser.add_argument("corpora", type=path, nargs="+", metavar="corpus")
    arguments = parser.parse()
    exp = arguments.exp_dir
    config = calibration.config_for(model := Model(exp / "model", cache=True))
    folders = [scp.parent.parent for scp in exp.glob("**/train/*.scp") if scp.stem in model.streams]
    always = TrainingData(exp / "data", exp / "feats", folders).read(model.streams)
    corpora = [extract(model, folder, config, CHANNELS + SHARED) for folder in arguments.corpora]

    def leave_out(tested: Corpus) -> list[dict[str, float]]:
        trainer = Trainer(joined([always, *(c.sets for c in corpora if c is not tested)]), config)
        threshold = config.decision.threshold
        return [measure(trainer.final(variant), tested, threshold) for variant in VARIANTS.values()]

    by_corpus = list(in_threads(leave_out, corpora, cores()))
    header = list(by_corpus[0][0])
    rows: list[list[Cell]] = [
        [name, *(float(np.mean([each[column] for each in results])) for column in header)]
        for name, *results in zip(VARIANTS, *by_corpus, strict=True)
    ]
    print(Table("", "", ["mean over corpora", *header], rows, [0, 1, 1, 1, 1, 2]).markdown())


if __name__ == "__main__":
    commands.run(main)
