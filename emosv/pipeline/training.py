"""From an experiment's vectors and labels to trained systems."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from emosv.augment.kinds import AUGMENTED, PLAIN, WRONG_RATE, Augmentation, read_augmentations
from emosv.errors import CannotTrain
from emosv.io.archives import read_vectors
from emosv.io.arrays import save_model
from emosv.io.data import read_data
from emosv.io.tables import read_numbers, read_table, write_table
from emosv.options import Config
from emosv.pipeline.choices import chosen_systems
from emosv.pipeline.parts import TRAINING
from emosv.pipeline.step import Step, log
from emosv.pipeline.streams import find_stream
from emosv.streams import IVectorStream, chosen_streams, standalone_streams
from emosv.systems import BackEnd, TrainingSet
from emosv.types import Array

LEFT_OUT = "left_out"  # every folder of trained systems has this table, of those that it lacks


def system_name(stream: str, back_end: str) -> str:
    """The papers' systems, on i-vectors, go by the back end's name alone."""
    return back_end if stream == IVectorStream.name else f"{stream}_{back_end}"


@dataclass(frozen=True)
class TrainingData:
    """Where the labels, the front end's tables and the streams lie."""

    data: Path
    feats: Path
    stream_dirs: Sequence[Path]

    def read(
        self, streams: Iterable[str], speakers: Collection[str] | None = None
    ) -> dict[str, TrainingSet]:
        """Return each stream's set, of the named speakers or of all."""
        originals = {utterance.id: utterance for utterance in read_data(self.data / "train")}
        augmentations = {key: Augmentation(key, 1, PLAIN) for key in originals}
        augmentations |= read_augmentations(self.feats / AUGMENTED / "copies")
        if speakers is not None:
            pairs = augmentations.items()
            augmentations = {k: a for k, a in pairs if originals[a.utterance].speaker in speakers}
        seconds, sets = dict[str, float](), {}
        for part in TRAINING:
            seconds |= read_numbers(self.feats / part / "utt2speech")
        for stream in streams:
            folder, vectors = find_stream(self.stream_dirs, stream, "train"), dict[str, Array]()
            for part in TRAINING:
                vectors |= read_vectors(folder / part / f"{stream}.scp")
            sets[stream] = TrainingSet.of(originals, augmentations, seconds, vectors)
        return sets


def read_ivectors(exp: Path) -> TrainingSet:
    """What the back ends on i-vectors were trained on, for tools that are given an experiment."""
    training = TrainingData(exp / "data", exp / "feats", [exp / "ivectors"])
    (data,) = training.read([IVectorStream.name]).values()
    return data.without([*IVectorStream.untrained_for, WRONG_RATE])


def find_model(folders: Sequence[Path], system: str) -> Path | None:
    paths = (folder / f"{system}.npz" for folder in folders if (folder / LEFT_OUT).exists())
    return next((path for path in paths if path.exists()), None)


def left_out_in(folders: Sequence[Path]) -> dict[str, str]:
    tables = (folder / LEFT_OUT for folder in folders if (folder / LEFT_OUT).exists())
    return {system: why for table in tables for system, why in read_table(table).items()}


def report_left_out(folder: Path, reasons: Mapping[str, str]) -> None:
    write_table(folder / LEFT_OUT, reasons)
    for name, reason in reasons.items():
        log.warning("%s is left out: %s", name, reason)


def _back_ends(config: Config, stage: str) -> dict[str, type[BackEnd]]:
    systems = chosen_systems(config).items()
    return {n: kind for n, kind in systems if issubclass(kind, BackEnd) and kind.stage == stage}


def train(
    config: Config, stage: str, training: TrainingData, out: Path, stream: str
) -> dict[str, str]:
    untrained_for, left_out = chosen_streams(config)[stream].untrained_for, {}
    data = training.read([stream])[stream].without([*untrained_for, WRONG_RATE])
    for back_end, kind in _back_ends(config, stage).items():
        name = system_name(stream, back_end)
        try:
            save_model(out / f"{name}.npz", kind.train(data, config))
        except CannotTrain as reason:
            left_out[name] = str(reason)
    return left_out


def train_systems(step: Step, stage: str, training: TrainingData, out: Path) -> None:
    """Save each listed back end of that stage as out/<name>.npz, or say why not."""
    streams = standalone_streams(step.config) if _back_ends(step.config, stage) else []
    results = step.map(partial(train, step.config, stage, training, out), streams)
    report_left_out(out, {name: reason for reasons in results for name, reason in reasons.items()})
