"""Subsystems adapted to a few labelled speakers of another corpus: mean, WCCN and cohort.

They join the model's own subsystems and replace none, since only those have met the channels.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from emosv.models.projections import Projection
from emosv.models.vectors import class_means, scatter
from emosv.systems.base import BackEnd
from emosv.systems.cosine import Cosine
from emosv.systems.data import Recordings, TrainingSet
from emosv.systems.ensemble import Ensemble
from emosv.systems.plda import PldaSystem
from emosv.systems.subsystems import Subsystem
from emosv.systems.tnorm import COHORT_TAKES, AdaptiveTNorm
from emosv.types import Array

ADAPTED = "adapted"  # starts the name of every part that adaptation adds
# So many speakers take an estimate halfway from the training corpus's to their own.
MEAN_SPEAKERS, WITHIN_SPEAKERS = 15, 5
COHORT_SPEAKERS, COHORT_TOP = 300, 10  # at most


@dataclass(frozen=True)
class Corpus:
    """Labelled recordings, a row for each."""

    labels: TrainingSet
    recordings: Recordings

    def of_speakers(self, speakers: Array) -> Corpus:
        rows = np.isin(self.labels.speakers, speakers)
        return Corpus(self.labels[rows], self.recordings[rows])

    @property
    def speakers(self) -> Array:
        return np.unique(self.labels.speakers)

    def trust(self, halfway_speakers: float) -> float:
        return len(self.speakers) / (len(self.speakers) + halfway_speakers)


def _inverse_root(covariance: Array, trust: float) -> Array:
    """Of the covariance drawn toward the identity. It is symmetric, so it turns no vector."""
    variances, axes = np.linalg.eigh(trust * covariance + (1 - trust) * np.eye(len(covariance)))
    return (axes / np.sqrt(variances)) @ axes.T


def _projection(old: Projection, vectors: Array, corpus: Corpus, mean_trust: float) -> Projection:
    """It maps into the old one's space, so a PLDA that was trained there still applies."""
    means, speaker = class_means(vectors, corpus.labels.speakers)
    within = scatter((vectors - means[speaker]) @ old.matrix)
    freedom = len(vectors) - len(means)
    trust = corpus.trust(WITHIN_SPEAKERS) * freedom / (freedom + len(within) / 2)
    root = _inverse_root(within / (within.diagonal().mean() + 1e-12), trust)
    mean = old.mean + mean_trust * (means.mean(0) - old.mean)
    return Projection(mean.astype(np.float32), (old.matrix @ root).astype(np.float32))


def _back_end(old: BackEnd, vectors: Array, corpus: Corpus) -> BackEnd:
    if isinstance(old, PldaSystem | Cosine):
        project = _projection(old.project, vectors, corpus, corpus.trust(MEAN_SPEAKERS))
        return replace(old, project=project)
    plain = Projection(np.zeros(vectors.shape[1]), np.eye(vectors.shape[1], dtype=np.float32))
    return Cosine(_projection(plain, vectors, corpus, corpus.trust(MEAN_SPEAKERS)))


def _t_norm(back_end: BackEnd, vectors: Array, corpus: Corpus) -> AdaptiveTNorm:
    """Many of the best scores count, as a cohort speaker may later be enrolled and tested."""
    neutral_first = np.argsort(~corpus.labels.neutral, kind="stable")
    vectors, speakers = vectors[neutral_first], corpus.labels.speakers[neutral_first]
    takes = [vectors[speakers == own][:COHORT_TAKES] for own in corpus.speakers[:COHORT_SPEAKERS]]
    return AdaptiveTNorm(back_end.enroll(takes), min(COHORT_TOP, len(takes)))


def adapted_name(subsystem: str) -> str:
    return f"{ADAPTED}_{subsystem}"


def unadapted[Part](parts: Mapping[str, Part]) -> dict[str, Part]:
    return {name: part for name, part in parts.items() if not name.startswith(ADAPTED)}


def adapted_ensemble(ensemble: Ensemble, names: Iterable[str], corpus: Corpus) -> Ensemble:
    """With a subsystem `adapted_<name>` for each one named, and no earlier adapted one."""
    subsystems, t_norms = unadapted(ensemble.subsystems), unadapted(ensemble.t_norms)
    for name in names:
        stream = subsystems[name].stream
        back_end = _back_end(subsystems[name].back_end, corpus.recordings.vectors[stream], corpus)
        subsystems[adapted_name(name)] = Subsystem(stream, back_end)
        t_norms[adapted_name(name)] = _t_norm(back_end, corpus.recordings.vectors[stream], corpus)
    ensemble = replace(ensemble, subsystems=subsystems, t_norms=t_norms)
    return ensemble.laid_out(corpus.recordings[:1])
