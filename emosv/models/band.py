"""I-vectors of one frequency band, with an alignment that no channel changes.

An ordinary UBM sends a frame to other Gaussians when the microphone or the band changes, so the
channel gets into every part of the i-vector. Here a small UBM sees only the coarse spectrum of the
telephone band, after CMN, and the statistics are taken on the band's own cepstra. A fixed channel
then shifts the statistics in a few directions, which a back end can learn. Frames count only as
far as they stand out from the background, since pauses hold the recording and not the voice.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from emosv.frontend.filter_powers import FilterPowers, relative_to_loud_frames
from emosv.frontend.mfcc import delta
from emosv.models import gmm
from emosv.models.gmm import Gmm
from emosv.models.ivector import Extractor, IVectorModel
from emosv.models.regression import sigmoid
from emosv.models.training import train_svd_extractor
from emosv.models.ubm import whitened_stats
from emosv.models.vectors import whitener
from emosv.options import AlignmentOptions, BandOptions, CepstraOptions
from emosv.types import Array

UBM_UTTERANCES, FRAME_STRIDE = 2500, 2  # more frames tell so few Gaussians nothing new
EM_STEPS = 5
HALF_SPEECH_DB, SOFTNESS_DB = 5, 2
LEAST_POSTERIOR = 0.02  # of a frame that counts toward a Gaussian's covariance


@dataclass(frozen=True)
class BandCepstra:
    """Cepstra of some of the filters, with deltas of the first few."""

    filters: Array  # their numbers
    transform: Array  # (filters, cepstra)
    floor: float  # added to each power, so that what lies far below the speech has no say
    deltas: int

    @classmethod
    def of(cls, spectrum: FilterPowers, options: CepstraOptions) -> BandCepstra:
        filters = spectrum.between(options.low_hz, options.high_hz)
        count = min(options.cepstra, 1 + len(spectrum.inverse))
        transform = fft.dct(np.eye(len(filters), dtype=np.float32), norm="ortho")[:, :count]
        return cls(filters, transform.copy(), 10 ** (-options.floor_db / 10), options.delta_cepstra)

    def band(self, powers: Array) -> Array:
        return powers[:, self.filters[0] : self.filters[-1] + 1]

    def __call__(self, powers: Array) -> Array:
        band = relative_to_loud_frames(self.band(powers))
        cepstra = np.log(band + np.float32(self.floor)) @ self.transform
        return np.hstack([cepstra, delta(cepstra[:, : self.deltas])])


def _speech_weights(band: Array) -> Array:
    """Return a soft VAD's frame weights: a sigmoid of the level over the background, in dB."""
    level = 10 * np.log10(band.sum(1) + np.float32(1e-20))
    background = np.partition(level, len(level) // 10)[len(level) // 10]
    return sigmoid((level - background - HALF_SPEECH_DB) / SOFTNESS_DB)


def _views(powers: Array, aligned: BandCepstra, measured: BandCepstra) -> tuple[Array, ...]:
    """Return the frames to align, after CMN; the frames to measure; and each frame's weight."""
    coarse = aligned(powers)
    coarse -= coarse.mean(0, np.float64).astype(np.float32)
    return coarse, measured(powers), _speech_weights(aligned.band(powers))


@dataclass(frozen=True)
class AlignedUbm:
    """Gaussians that align one kind of cepstra, and their means and covariances in another."""

    spectrum: FilterPowers
    aligned: BandCepstra
    gmm: Gmm
    measured: BandCepstra
    means: Array  # (C, D)
    whiteners: Array  # (C, D, D)

    @classmethod
    def fit(
        cls,
        utterances: Sequence[Array],
        spectrum: FilterPowers,
        options: tuple[AlignmentOptions, BandOptions],
        rng: np.random.Generator,
    ) -> AlignedUbm:
        aligned, measured = (BandCepstra.of(spectrum, each) for each in options)
        views = (_views(spectrum(frames), aligned, measured) for frames in utterances)
        strided = ([view[::FRAME_STRIDE].copy() for view in utterance] for utterance in views)
        coarse, fine, speech = map(np.concatenate, zip(*strided, strict=True))
        model = gmm.fit(coarse, options[0].components, EM_STEPS, rng)

        means, whiteners = [], []
        prior = np.diag(fine.var(0, np.float64) + 1e-6)  # steadies a Gaussian of few frames
        for posteriors in model.posteriors(coarse) * speech:
            near = posteriors > LEAST_POSTERIOR
            frames, weights = fine[near], posteriors[near]
            means.append((weights @ frames + fine[0]) / (weights.sum() + 1))
            centred = (frames - means[-1]) * np.sqrt(weights)[:, None]
            covariance = (centred.T @ centred + len(prior) * prior) / (weights.sum() + len(prior))
            whiteners.append(whitener(covariance))
        return cls(spectrum, aligned, model, measured, np.array(means), np.array(whiteners, "f4"))

    def _sums(self, frames: Array) -> Array:
        coarse, fine, speech = _views(self.spectrum(frames), self.aligned, self.measured)
        posteriors = self.gmm.posteriors(coarse) * speech
        return np.column_stack([posteriors.sum(1), posteriors @ fine])

    def stats(self, utterances: Iterable[Array]) -> Array:
        """Return whitened Baum-Welch statistics, laid out as `Ubm.stats` does."""
        sums = [self._sums(frames) for frames in utterances]
        return whitened_stats(sums, self.means, self.whiteners)


@dataclass(frozen=True)
class BandExtractor(IVectorModel):
    ubm: AlignedUbm
    extractor: Extractor

    @classmethod
    def train(
        cls,
        utterances: Sequence[Array],
        spectrum: FilterPowers,
        options: tuple[AlignmentOptions, BandOptions],
        seed: int,
    ) -> BandExtractor:
        """T is left at its start by SVD, as EM adds nothing to so small a model."""
        rng = np.random.default_rng(seed)
        some = [
            utterances[row] for row in rng.permutation(len(utterances))[:UBM_UTTERANCES].tolist()
        ]
        ubm = AlignedUbm.fit(some, spectrum, options, rng)
        return cls(ubm, train_svd_extractor(ubm.stats(utterances), options[1].rank, seed))
