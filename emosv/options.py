"""The type and range of every setting. conf/default.yaml has their values and meanings."""

import math
from typing import Annotated, Any, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Probability = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Repeats = Annotated[float, msgspec.Meta(ge=0, le=100)]
StreamName = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*$")]
Sources = str | dict[StreamName, str] | None  # a lone one is the stream `embedding`
Corpora = str | tuple[str, ...] | None
Speed = Annotated[float, msgspec.Meta(ge=0.5, le=2)]

ORIGINAL = "original"  # the stream of an encoder as it was before fine-tuning


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ProtocolOptions(Options, frozen=True):
    name: Literal["disjoint", "parthasarathy"]
    require_speech: bool
    speaker_seconds: Amount
    enrolment_seconds: Positive
    segment_seconds: Amount
    rerun_seconds: Amount

    def __post_init__(self) -> None:
        if self.name == "disjoint" and (self.segment_seconds or self.rerun_seconds):
            raise ValueError("segment_seconds and rerun_seconds need name: parthasarathy")


class EnrolmentOptions(Options, frozen=True):
    emotion: str
    matrix: bool
    every_speaker: bool


class FeatureOptions(Options, frozen=True):
    sample_rate: Size
    frame_ms: Positive
    shift_ms: Positive
    fft_size: Size
    filters: Size
    mel_corner_hz: Positive
    low_hz: Count
    high_hz: Size
    cepstra: Size
    deltas: Annotated[int, msgspec.Meta(ge=0, le=2)]
    delta_cepstra: Size
    vad: Literal["neural", "energy"]
    shortest_cut_s: Amount
    speech_range_db: Positive
    speech_margin_ms: Amount
    min_speech_s: Positive
    normalise_level: bool
    normalise_mean: bool

    def __post_init__(self) -> None:
        # python_speech_features passes over the first two in silence.
        if self.cepstra > self.filters:
            raise ValueError(f"{self.filters} filters cannot give {self.cepstra} cepstra")
        if not 1 <= self.shift <= self.frame <= self.fft_size:
            raise ValueError(
                f"the shift ({self.shift} samples), the frame ({self.frame}) and fft_size "
                f"({self.fft_size}) must not decrease in that order"
            )
        if not self.low_hz < self.high_hz <= self.sample_rate / 2:
            raise ValueError("high_hz must lie between low_hz and half the sample_rate")

    @property
    def frame(self) -> int:
        return int(self.frame_ms * self.sample_rate / 1000 + 0.5)

    @property
    def shift(self) -> int:
        return int(self.shift_ms * self.sample_rate / 1000 + 0.5)

    @property
    def dimension(self) -> int:
        return self.cepstra + self.deltas * min(self.cepstra, self.delta_cepstra)


class AugmentOptions(Options, frozen=True):
    speeds: tuple[Speed, ...]
    room: Repeats
    narrowband_share: Share
    shared_channels: Count
    denoise: Repeats
    pitch: Repeats
    tilt_db: Annotated[float, msgspec.Meta(ge=0, le=20)]
    max_copies: Count
    noises: str | None
    rooms: str | None


class FinetuneOptions(Options, frozen=True):
    steps: Count
    learning_rate: Positive
    batch: Annotated[int, msgspec.Meta(ge=2)]
    crop_s: Annotated[float, msgspec.Meta(ge=0.5, le=30)]
    frozen_share: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    scale: Positive
    margin: Share
    speeds: tuple[Speed, ...]
    pitch_share: Share
    pitch_factors: tuple[Speed, Speed]
    channel_share: Share
    distil_share: Annotated[float, msgspec.Meta(ge=0, le=0.5)]
    distil_weight: Amount
    held_out_share: Annotated[float, msgspec.Meta(gt=0, le=0.5)]
    checks: Size
    patience: Size


class UbmOptions(Options, frozen=True):
    components: Size
    iterations: Size
    max_frames: Size
    speech: Literal["all", "neutral"]
    residual: Literal["diagonal", "full"]


Supervectors = Literal["map", "normalised"]


class ExtractorOptions(Options, frozen=True):
    rank: Annotated[int, msgspec.Meta(ge=2)]
    supervectors: Supervectors
    svd_passes: Annotated[int, msgspec.Meta(ge=2)]
    iterations: Count
    covariance_stride: Size
    max_utterances: Size | None


class CepstraOptions(Options, frozen=True):
    low_hz: Count
    high_hz: Size
    floor_db: Annotated[float, msgspec.Meta(ge=10, le=120)]
    cepstra: Size
    delta_cepstra: Count


class AlignmentOptions(CepstraOptions, frozen=True):
    components: Annotated[int, msgspec.Meta(ge=1, le=256)]


class BandOptions(CepstraOptions, frozen=True):
    rank: Annotated[int, msgspec.Meta(ge=2, le=1000)]


class EnvelopeOptions(Options, frozen=True):
    cepstra: Annotated[int, msgspec.Meta(ge=0, le=64)]


class MomentsOptions(Options, frozen=True):
    cepstra: Annotated[int, msgspec.Meta(ge=0, le=40)]  # the vectors grow with its square


class BackendOptions(Options, frozen=True):
    lda_dimensions: Size
    eap_dimensions: Size
    between_shrinkage: Share
    within_shrinkage: Share
    emotion_pooling: Share
    enrolment_count: Positive


class GmmUbmOptions(Options, frozen=True):
    relevance: Positive
    top: Size


class SrcOptions(Options, frozen=True):
    background: Size
    penalty: Positive


class AasrOptions(Options, frozen=True):
    dictionary: Literal["learned", "exemplar"]
    atoms: Size
    penalty: Positive
    iterations: Size
    error_bound: Probability


class AasrPldaOptions(Options, frozen=True):
    atoms: Size
    penalty: Positive
    weight: Share


class CohortOptions(Options, frozen=True):
    data: Corpora
    top: Annotated[int, msgspec.Meta(ge=2)]


class FinalOptions(Options, frozen=True):
    subsystems: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    folds: Annotated[int, msgspec.Meta(ge=2)]
    shared_share: Probability
    mismatch_share: Probability
    channel_dimensions: Probability
    pretrained_channel_dimensions: Probability
    fusion_penalty: Positive
    quality_penalty: Positive
    least_emotion_probability: Share

    def __post_init__(self) -> None:
        if self.shared_share + self.mismatch_share >= 1:
            raise ValueError("shared_share and mismatch_share must leave a share for clean trials")


class DecisionOptions(Options, frozen=True):
    target_prior: Probability
    miss_cost: Positive
    false_alarm_cost: Positive

    @property
    def weights(self) -> tuple[float, float]:
        """What a miss rate and a false alarm rate of 1 would cost."""
        return self.target_prior * self.miss_cost, (1 - self.target_prior) * self.false_alarm_cost

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio above which accepting costs less than rejecting."""
        miss, false_alarm = self.weights
        return math.log(false_alarm / miss)


class ReportOptions(Options, frozen=True):
    bootstrap: Annotated[int, msgspec.Meta(ge=20, le=10_000)]
    columns: tuple[str, ...] | None
    digits: Annotated[int, msgspec.Meta(ge=0, le=6)] | None
    names: tuple[str, ...]
    baseline: str | None


def _by_stream(sources: Sources) -> dict[str, str]:
    return {"embedding": sources} if isinstance(sources, str) else dict(sources or {})


def listed(paths: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the paths of a setting that may hold one, several or none."""
    return (paths,) if isinstance(paths, str) else paths or ()


class Config(Options, frozen=True):
    seed: Count
    systems: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    asnorm: tuple[str, ...]
    streams: tuple[str, ...]
    train_data: Corpora
    embeddings: Sources
    encoder: Sources
    plugins: str | tuple[str, ...] | None
    protocol: ProtocolOptions
    enrolment: EnrolmentOptions
    features: FeatureOptions
    augment: AugmentOptions
    finetune: FinetuneOptions
    ubm: UbmOptions
    extractor: ExtractorOptions
    alignment: AlignmentOptions
    wideband: BandOptions
    narrowband: BandOptions
    envelope: EnvelopeOptions
    moments: MomentsOptions
    backend: BackendOptions
    gmm_ubm: GmmUbmOptions
    src: SrcOptions
    aasr: AasrOptions
    aasr_plda: AasrPldaOptions
    cohort: CohortOptions
    final: FinalOptions
    decision: DecisionOptions
    report: ReportOptions
    custom: dict[str, dict[str, Any]] = {}

    @property
    def encoders(self) -> dict[str, str]:
        """Each encoder's file or hub name, by its stream's name."""
        encoders = _by_stream(self.encoder)
        if self.finetune.steps:
            encoders |= zip([ORIGINAL], encoders.copy().values(), strict=False)
        return encoders

    @property
    def imports(self) -> dict[str, str]:
        """Each file of embeddings, by its stream's name. Beside a lone encoder, a lone file is
        the stream `embedding2`."""
        if isinstance(self.embeddings, str) and "embedding" in self.encoders:
            return {"embedding2": self.embeddings}
        return _by_stream(self.embeddings)

    @property
    def plugin_files(self) -> tuple[str, ...]:
        return listed(self.plugins)


class Site(Options, frozen=True):
    """conf/cluster.yaml."""

    partition: str | None
    account: str | None
    time: Annotated[str, msgspec.Meta(pattern=r"^(\d+-)?\d+:\d\d:\d\d$")]
    memory: str
    interface: str | None
    directives: tuple[str, ...]
