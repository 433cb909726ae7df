"""What systems are trained on, and what they score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce

import numpy as np

from emosv.augment.kinds import CHANNEL_KINDS, PLAIN, Augmentation
from emosv.errors import CannotTrain
from emosv.io.data import Utterance
from emosv.io.labels import NEUTRAL, UNKNOWN, neutral_first, neutral_or_unlabelled
from emosv.types import Array

MIN_UTTERANCES = 10  # for an emotion to be modelled


def _numbered(names: list[object]) -> Array:
    return np.unique(np.array(names), return_inverse=True)[1]


@dataclass(frozen=True)
class TrainingSet:
    """One stream's vectors: a row for each training utterance and each augmentation of one."""

    vectors: Array  # (n, R)
    rows: Array  # rising numbers that match a row across streams
    utterances: Array  # the original's number
    speakers: Array  # numbers
    pseudo_speakers: Array  # numbers; a speaker at each speed counts as another
    emotions: Array  # names
    texts: Array  # numbers; -1 where there is no text
    attributes: Array  # (n, 3)
    seconds: Array  # of speech
    speeds: Array
    augmentations: Array  # names; `plain` for an original, and for a change of speed alone
    channels: Array  # the number of a channel that several speakers went through, or 0

    @classmethod
    def of(
        cls,
        originals: Mapping[str, Utterance],
        augmentations: Mapping[str, Augmentation],
        seconds: Mapping[str, float],
        vectors: Mapping[str, Array],
    ) -> TrainingSet:
        """Gather those of the augmentations that have a vector. An original is a plain one."""
        rows, keys = zip(
            *((row, key) for row, key in enumerate(augmentations) if key in vectors), strict=True
        )
        sources = [originals[augmentations[key].utterance] for key in keys]
        speakers, speeds = (
            _numbered([u.speaker for u in sources]),
            np.array([augmentations[key].speed for key in keys]),
        )
        return cls(
            vectors=np.stack([vectors[key] for key in keys]),
            rows=np.array(rows),
            utterances=_numbered([u.id for u in sources]),
            speakers=speakers,
            pseudo_speakers=speakers
            + (speakers.max() + 1) * np.unique(speeds, return_inverse=True)[1],
            emotions=np.array([u.emotion for u in sources]),
            texts=_numbered(["", *(u.text for u in sources)])[1:] - 1,
            attributes=np.array([u.attributes for u in sources]),
            seconds=np.array([seconds[key] for key in keys]),
            speeds=speeds,
            augmentations=np.array([augmentations[key].kind for key in keys]),
            channels=np.array([augmentations[key].channel for key in keys]),
        )

    def __getitem__(self, rows: Array) -> TrainingSet:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def neutral(self) -> Array:
        """The rows that could enrol. In a set of emotional speech alone, any row has to serve."""
        rows = np.array(neutral_or_unlabelled(self.emotions.tolist()), bool)
        return rows if rows.any() else ~rows

    @property
    def augmented(self) -> Array:
        """Whether the row went through a simulated channel or change of pitch."""
        return self.augmentations != PLAIN

    @property
    def in_channel(self) -> Array:
        return np.isin(self.augmentations, CHANNEL_KINDS)

    @property
    def is_original(self) -> Array:
        return (self.speeds == 1) & ~self.augmented

    def without(self, kinds: Sequence[str]) -> TrainingSet:
        """The rows of all other kinds of augmentation."""
        is_dropped = np.isin(self.augmentations, kinds)
        return self[~is_dropped] if is_dropped.any() else self

    def originals(self) -> TrainingSet:
        return self[self.is_original]

    def require_repeats(self) -> None:
        """Variation within and between speakers can only be learned if there is some of each."""
        speakers = len(np.unique(self.speakers))
        if speakers < 2:
            raise CannotTrain("it needs two training speakers or more")
        if speakers == len(np.unique(self.utterances)):
            raise CannotTrain("it needs training speakers with more than one utterance")

    def emotion_classes(self, min_utterances: int = 1) -> tuple[list[str], Array]:
        """The emotions, neutral first, and each row's number among them or -1.

        Without neutral speech and some other emotion there is one class, which holds every row.
        """
        once = np.unique(self.utterances, return_index=True)[1]
        names, counts = np.unique(self.emotions[once], return_counts=True)
        emotions = neutral_first(names[counts >= min_utterances].tolist())
        if emotions[:1] != [NEUTRAL] or len(emotions) < 2:
            return [UNKNOWN], np.zeros(len(self.emotions), int)
        return emotions, np.select(
            [self.emotions == e for e in emotions], list(range(len(emotions))), -1
        )

    def labelled_classes(self) -> tuple[list[str], Array]:
        emotions, classes = self.emotion_classes()
        if len(emotions) < 2:
            raise CannotTrain("it needs neutral and emotional training speech, labelled in utt2emo")
        return emotions, classes

    def aligned_pairs(self, emotion: str) -> tuple[Array, Array]:
        """Rows of neutral and of emotional takes: one speaker, speed and text, cycling."""
        takes: dict[tuple[int, int, bool], tuple[list[int], list[int]]] = {}
        for row in np.flatnonzero(np.isin(self.emotions, [NEUTRAL, emotion]) & (self.texts >= 0)):
            key = self.pseudo_speakers[row], self.texts[row], self.augmentations[row] == PLAIN
            takes.setdefault(key, ([], []))[int(self.emotions[row] == emotion)].append(int(row))
        pairs = [
            (neutral[turn % len(neutral)], row)
            for neutral, emotional in takes.values()
            if neutral
            for turn, row in enumerate(emotional)
        ]
        neutral_rows, emotional_rows = np.array(pairs, int).reshape(-1, 2).T
        return neutral_rows, emotional_rows


TrainingSets = Mapping[str, TrainingSet]  # by stream


@dataclass(frozen=True)
class Recordings:
    """Some recordings, as every stream sees them."""

    vectors: dict[str, Array]  # by stream, each (n, the stream's dimension)
    seconds: Array  # (n,), of speech

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: Array | slice) -> Recordings:
        vectors = {name: vectors[rows] for name, vectors in self.vectors.items()}
        return Recordings(vectors, self.seconds[rows])

    def as_rows(self) -> Array:
        """A row of float32 for each: its seconds, and then its vectors."""
        return np.column_stack([self.seconds, *self.vectors.values()]).astype(np.float32)

    @classmethod
    def of_rows(cls, rows: Array, dimensions: Mapping[str, int]) -> Recordings:
        seconds, *vectors = np.hsplit(rows, np.cumsum([1, *dimensions.values()])[:-1])
        return cls(dict(zip(dimensions, vectors, strict=True)), seconds[:, 0])

    @classmethod
    def joined(cls, groups: Sequence[Recordings]) -> Recordings:
        vectors = {
            name: np.concatenate([g.vectors[name] for g in groups]) for name in groups[0].vectors
        }
        return cls(vectors, np.concatenate([group.seconds for group in groups]))


def fullest(sets: TrainingSets) -> TrainingSet:
    """The set with the most rows, for its labels. It has every row that any other has."""
    return max(sets.values(), key=lambda data: len(data.rows))


def in_every_stream(sets: TrainingSets) -> tuple[TrainingSet, Recordings]:
    """The labels and the vectors of the rows that all of the streams have."""
    rows, labels = reduce(np.intersect1d, (data.rows for data in sets.values())), fullest(sets)
    if len(rows) == len(labels.rows):  # which spares a copy of every vector
        return labels, Recordings({name: d.vectors for name, d in sets.items()}, labels.seconds)
    labels = labels[np.isin(labels.rows, rows)]
    vectors = {name: data.vectors[np.isin(data.rows, rows)] for name, data in sets.items()}
    return labels, Recordings(vectors, labels.seconds)
