"""PLDA, its mixture over emotions, and the mixture with each speaker's own emotional voices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emosv.io.labels import UNKNOWN
from emosv.models import projections, sparse
from emosv.models.plda import Covariances, Plda, PldaScorer
from emosv.models.projections import Projection
from emosv.models.trials import TrialIndex
from emosv.models.vectors import class_means, run_means, unit_length
from emosv.options import Config
from emosv.systems.base import BackEnd, Scorer
from emosv.systems.data import MIN_UTTERANCES, TrainingSet
from emosv.types import Array


@dataclass(frozen=True)
class AlignedAtoms:
    """Atom j is training speaker j: their neutral mean, and their own shift under each emotion."""

    neutral: Array  # (K, R), of unit length
    shifts: Array  # (E, K, R), on the same scale
    penalty: float

    def predict(self, means: Array) -> Array:
        """Shifts (E, S, R). Synthesising the shift, not the vector, keeps who is speaking."""
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        return lengths * sparse.lasso(unit_length(means), self.neutral, self.penalty) @ self.shifts


@dataclass(frozen=True)
class PldaSystem(BackEnd, name="plda"):
    """Enrolment is the mean of the normalised i-vectors (Parthasarathy et al., Eq. 2)."""

    project: Projection
    emotions: Array  # the names of the classes
    plda: Plda
    atoms: AlignedAtoms | None = None

    @staticmethod
    def classes(data: TrainingSet) -> tuple[list[str], Array]:
        return [UNKNOWN], np.zeros(len(data.vectors), int)

    @classmethod
    def covariances(cls, data: TrainingSet, config: Config) -> tuple[Projection, Covariances]:
        data.require_repeats()
        project = projections.wccn(
            data.vectors, data.pseudo_speakers, config.backend.within_shrinkage
        )
        classes = cls.classes(data)[1]
        return project, Covariances.fit(
            project(data.vectors), data.pseudo_speakers, classes, config.backend
        )

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        project, covariances = cls.covariances(data, config)
        plda = Plda.of(covariances, config.backend.enrolment_count)
        return cls(project, np.array(cls.classes(data)[0]), plda)

    def enroll(self, speakers: Sequence[Array]) -> Array:
        means = run_means(
            self.project(np.concatenate(speakers)), [len(takes) for takes in speakers]
        )
        shifts = self.atoms.predict(means - self.plda.centres[0]) if self.atoms else 0
        return self.plda.enroll(means, shifts)

    def score(self, models: Array, tests: Array) -> Array:
        return self.plda.score(models, self.project(tests))

    def score_list(self, models: Array, tests: Array, trials: TrialIndex) -> Array:
        return self.scorer(tests)(models, trials)

    def scorer(self, tests: Array) -> Scorer:
        return PldaScorer.of(self.plda, self.project(tests))


class MixturePlda(PldaSystem, name="mixture_plda"):
    """Each emotion has its own offset and covariance. No test label is needed."""

    @staticmethod
    def classes(data: TrainingSet) -> tuple[list[str], Array]:
        return data.emotion_classes(MIN_UTTERANCES)


class AasrPlda(MixturePlda, name="aasr_plda"):
    """The mixture, with a speaker's shifts predicted from those of like training speakers."""

    stage = "dictionaries"

    @classmethod
    def train(cls, data: TrainingSet, config: Config) -> Self:
        mixture = super().train(data, config)
        if len(mixture.emotions) == 1:
            return mixture
        return replace(mixture, atoms=_aligned_atoms(mixture, data, config))


def _speaker_shifts(
    vectors: Array, data: TrainingSet, emotion: str, neutral_means: Array, owner: Array
) -> Array:
    """Each atom's mean shift: over aligned pairs, or else from mean to mean. NaN if none."""
    neutral, emotional = data.aligned_pairs(emotion)
    unpaired = np.flatnonzero(
        (data.emotions == emotion) & ~np.isin(owner, owner[emotional]) & (owner >= 0)
    )
    rows = np.concatenate([emotional, unpaired])
    differences = vectors[rows] - np.vstack([vectors[neutral], neutral_means[owner[unpaired]]])
    shifts = np.full_like(neutral_means, np.nan)
    if len(rows):
        shifts[np.unique(owner[rows])] = class_means(differences, owner[rows])[0]
    return shifts


def _aligned_atoms(mixture: PldaSystem, data: TrainingSet, config: Config) -> AlignedAtoms:
    options, vectors = config.aasr_plda, mixture.project(data.vectors)
    is_neutral = data.emotions == mixture.emotions[0]
    speakers, takes = np.unique(data.pseudo_speakers[is_neutral], return_counts=True)
    speakers = np.sort(speakers[np.argsort(-takes, kind="stable")[: options.atoms]])
    owner = np.where(
        np.isin(data.pseudo_speakers, speakers), np.searchsorted(speakers, data.pseudo_speakers), -1
    )
    kept = owner >= 0
    data, vectors, owner, is_neutral = data[kept], vectors[kept], owner[kept], is_neutral[kept]
    neutral_means, _ = class_means(vectors[is_neutral], owner[is_neutral])

    centres = mixture.plda.centres
    personal = np.zeros((len(centres), *neutral_means.shape), np.float32)
    for label, emotion in enumerate(mixture.emotions[1:], 1):
        shifts = _speaker_shifts(vectors, data, emotion, neutral_means, owner)
        personal[label] = np.nan_to_num(shifts - (centres[label] - centres[0]))
    # PLDA's speaker is the mean over emotions, so shifts are taken from that mean too.
    personal -= personal.mean(0)
    atoms = neutral_means - centres[0]
    lengths = np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), 1e-6)
    return AlignedAtoms(atoms / lengths, options.weight * personal / lengths, options.penalty)
