"""The stored format of a packed model: the name under which each field of each class is kept.

The stored names are the format, and the Python names are free: after renaming a field, write
`new_name="stored name"` here. To change a stored name, raise FORMAT and add to `migrations`.
A plug-in's own fields are stored under their Python names.
"""

import inspect
from dataclasses import dataclass

from emosv.frontend.conventions import Convention
from emosv.frontend.filter_powers import FilterPowers
from emosv.models.band import AlignedUbm, BandCepstra, BandExtractor
from emosv.models.calibration import Calibration, Inputs
from emosv.models.envelope import CmnUbm, Envelope
from emosv.models.gmm import Gmm
from emosv.models.ivector import Extractor
from emosv.models.moments import Moments
from emosv.models.plda import Gaussians, Plda
from emosv.models.projections import Projection
from emosv.models.regression import Standardiser
from emosv.models.ubm import Ubm
from emosv.registry import is_built_in
from emosv.streams import EncoderStream, EnvelopeStream, IVectorStream, MomentStream, Stream
from emosv.streams.bands import AcousticStream, BandStream
from emosv.systems.aasr import Aasr, AlignedDictionary
from emosv.systems.base import FullSystem
from emosv.systems.channel import ChannelDetector
from emosv.systems.cosine import Cosine, Displacement, EmotionCosine
from emosv.systems.domain import EnrolmentStatistics, InDomain
from emosv.systems.emotion import AttributeRegression, EmotionClassifier
from emosv.systems.encoder_cosine import CalibratedCosine, CohortCosine, EncoderCosine
from emosv.systems.ensemble import Ensemble, Layout
from emosv.systems.final import Condition, Final
from emosv.systems.gates import Ramp
from emosv.systems.guard import Guard, Readout
from emosv.systems.plda import AlignedAtoms, PldaSystem
from emosv.systems.quality import QualityMeasures
from emosv.systems.reliability import Chance
from emosv.systems.src import Src
from emosv.systems.subsystems import Subsystem
from emosv.systems.tnorm import AdaptiveTNorm

FORMAT = 6


@dataclass(frozen=True)
class Parameters:
    """All that a packed model has learned."""

    streams: dict[str, Stream]
    final: FullSystem
    guard: Guard | None = None


def _stored(*same: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in same} | renamed


SCHEMA: dict[type, dict[str, str]] = {
    Parameters: _stored("streams", "final", "guard"),
    # Streams
    IVectorStream: _stored("ubm", "extractor"),
    EnvelopeStream: _stored("model"),
    MomentStream: _stored("model"),
    EncoderStream: _stored("onnx", "convention"),
    Convention: _stored(
        "window",
        "sample_rate",
        "full_scale",
        "features",
        "filters",
        "frame_ms",
        "shift_ms",
        "preemphasis",
        "standardise",
    ),
    Gmm: _stored("weights", "means", "variances"),
    Ubm: _stored("gmm", "whiteners"),
    Extractor: _stored("loadings"),
    Envelope: _stored("ubm", "extractor"),
    CmnUbm: _stored("ubm", "centre"),
    Moments: _stored("deviations"),
    BandStream: _stored("model"),
    BandExtractor: _stored("ubm", "extractor"),
    AlignedUbm: _stored("spectrum", "aligned", "gmm", "measured", "means", "whiteners"),
    BandCepstra: _stored("filters", "transform", "floor", "deltas"),
    FilterPowers: _stored("inverse", "hz"),
    AcousticStream: _stored("spectrum"),
    # Back ends
    EmotionCosine: _stored("shifts"),
    Displacement: _stored("mean", "whitener"),
    Projection: _stored("mean", "matrix"),
    Cosine: _stored("project"),
    Src: _stored("project", "background", "penalty"),
    Aasr: _stored("project", "dictionaries", "error_bound"),
    AlignedDictionary: _stored("emotion", "neutral", "emotional"),
    PldaSystem: _stored("project", "emotions", "plda", "atoms"),
    Plda: _stored("centres", "gain", "same", "anyone"),
    Gaussians: _stored("whiteners", "log_scales"),
    AlignedAtoms: _stored("neutral", "shifts", "penalty"),
    # An encoder alone
    EncoderCosine: _stored("dimension"),
    CalibratedCosine: _stored("cosine", "calibration"),
    CohortCosine: _stored("cohort"),
    # The parts of `final`
    Final: _stored(
        "ensemble",
        "calibration",
        "conditions",
        "reliability",
        "single_recording_shift",
        "emotion_confidence",
        "least_emotion_probability",
    ),
    Ensemble: _stored("dimensions", "subsystems", "t_norms", "quality", "layout"),
    Subsystem: _stored("stream", "back_end"),
    AdaptiveTNorm: _stored("cohort", "top"),
    Layout: _stored("shapes"),
    QualityMeasures: _stored("emotion", "regression", "domain", "unscored", "channel"),
    ChannelDetector: _stored("stream", "standardise", "weights", "mean", "whitener"),
    EmotionClassifier: _stored("mixtures", "emotions", "typical"),
    AttributeRegression: _stored("weights", "rated"),
    InDomain: _stored("mean", "whitener"),
    EnrolmentStatistics: _stored("noise"),
    Calibration: _stored(
        "inputs", "weights", standardise_test="test", standardise_enrolment="enrolment"
    ),
    Inputs: _stored("scores", "test_quality", "enrolment_quality"),
    Standardiser: _stored("mean", "spread", "low", "high"),
    Condition: _stored("ramps", "calibration", "reliability_shift"),
    Ramp: _stored("measure", "limits", "of_enrolment", "of_test"),
    Chance: _stored("measures", "standardise", "weights"),
    Guard: _stored(
        "band_levels",
        "ripple",
        "displacements",
        "in_trained_channels",
        "dynamic_range",
        "least_leeway",
    ),
    Readout: _stored("stream", "mean", "matrix"),
}


def stored_name(kind: type, field: str) -> str:
    owner = next(base for base in kind.__mro__ if field in inspect.get_annotations(base))
    if not is_built_in(owner):
        return field
    if field not in SCHEMA.get(owner, {}):
        raise NotImplementedError(f"formats/schema.py has no name for {owner.__name__}.{field}")
    return SCHEMA[owner][field]
