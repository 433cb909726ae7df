"""The stored format of a packed model: the name under which each field of each class is kept.

The stored names are the format, and the Python names are free: after renaming a field, write
`new_name="stored name"` here. To change a stored name, raise FORMAT and add to `migrations`.
The fields of a plug-in, and of an earlier format's frozen classes, keep their Python names.
"""

import inspect
from dataclasses import dataclass

from emosv.final.calibration import Calibration
from emosv.final.channels import ChannelSubspace
from emosv.final.emotion import EmotionRegression
from emosv.final.encoder_cosine import EncoderCosine
from emosv.final.ensemble import Ensemble
from emosv.final.reliability import Reliability
from emosv.final.subsystems import Layout, Normalisation, Subsystem
from emosv.final.system import Final
from emosv.formats.earlier import final as earlier
from emosv.frontend.conventions import Convention
from emosv.frontend.filter_powers import FilterPowers
from emosv.models.band import AlignedUbm, BandCepstra, BandExtractor
from emosv.models.envelope import CmnUbm, Envelope
from emosv.models.gmm import Gmm
from emosv.models.ivector import Extractor
from emosv.models.moments import Moments
from emosv.models.plda import Gaussians, Plda
from emosv.models.projections import Projection
from emosv.models.regression import LogisticModel, Standardiser
from emosv.models.ubm import Ubm
from emosv.registry import is_built_in
from emosv.streams import EncoderStream, EnvelopeStream, IVectorStream, MomentStream, Stream
from emosv.streams.bands import AcousticStream, BandStream
from emosv.systems.aasr import Aasr, AlignedDictionary
from emosv.systems.base import FullSystem
from emosv.systems.cosine import Cosine, EmotionCosine
from emosv.systems.plda import AlignedAtoms, PldaSystem
from emosv.systems.src import Src

FORMAT = 6


@dataclass(frozen=True)
class Parameters:
    """All that a packed model has learned."""

    streams: dict[str, Stream]
    final: FullSystem


def _stored(*same: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in same} | renamed


SCHEMA: dict[type, dict[str, str]] = {
    Parameters: _stored("streams", "final"),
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
    Projection: _stored("mean", "matrix"),
    Cosine: _stored("project"),
    Src: _stored("project", "background", "penalty"),
    Aasr: _stored("project", "dictionaries", "error_bound"),
    AlignedDictionary: _stored("emotion", "neutral", "emotional"),
    PldaSystem: _stored("project", "emotions", "plda", "atoms"),
    Plda: _stored("centres", "gain", "same", "anyone"),
    Gaussians: _stored("whiteners", "log_scales"),
    AlignedAtoms: _stored("neutral", "shifts", "penalty"),
    # Whole systems
    EncoderCosine: _stored("dimension"),
    Final: _stored("ensemble", "calibration", "reliability"),
    Ensemble: _stored(
        "dimensions", "subsystems", "normalisations", "subspaces", "bandwidth", "emotion", "layout"
    ),
    Subsystem: _stored("stream", "back_end"),
    Normalisation: _stored("of_cosines", "spread"),
    Layout: _stored("shapes"),
    ChannelSubspace: _stored("normalises", "mean", "whitener", "directions"),
    EmotionRegression: _stored("means", "emotions", "emotion_weights", "attribute_weights"),
    Calibration: _stored("names", "means", "spreads", "caps", "weights"),
    Reliability: _stored("of_decision", "of_emotion", "least_emotion_probability", "domain_limits"),
    LogisticModel: _stored("standardise", "weights"),
    Standardiser: _stored("mean", "spread", "low", "high"),
}


def stored_name(kind: type, field: str) -> str:
    owner = next(base for base in kind.__mro__ if field in inspect.get_annotations(base))
    if not is_built_in(owner) or owner.__module__.startswith(str(earlier.__package__)):
        return field
    if field not in SCHEMA.get(owner, {}):
        raise NotImplementedError(f"formats/schema.py has no name for {owner.__name__}.{field}")
    return SCHEMA[owner][field]
