"""The input that an encoder was trained on, and where that is stated. It is never guessed."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from emosv.errors import EmosvError, nearest
from emosv.frontend.fbank import Window

PEAK_16_BIT = 32767.0

Features = Literal["kaldi", "speechbrain", "nemo", "redimnet", "redimnet2", "waveform"]
Shape = Sequence[int | None]  # None for an axis of any size


class Convention(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How an encoder's input is made. The defaults are Kaldi's."""

    window: Window = "povey"
    sample_rate: Annotated[int, Meta(ge=8000, le=48000)] = 16000
    full_scale: Annotated[float, Meta(gt=0, le=2**31)] = PEAK_16_BIT  # the largest sample
    features: Features = "kaldi"  # whose framing, filters, logarithm and normalisation
    filters: Annotated[int, Meta(ge=2, le=256)] = 80
    frame_ms: Annotated[float, Meta(ge=5, le=100)] = 25.0
    shift_ms: Annotated[float, Meta(ge=1, le=100)] = 10.0
    preemphasis: Annotated[float, Meta(ge=0, le=1)] = 0.97
    standardise: bool = False  # the samples, to zero mean and unit variance


def as_words(convention: Convention) -> list[str]:
    """Return what states a convention in full, after an encoder's name."""
    settings = msgspec.structs.asdict(convention).items()
    return ["kaldi", *(f"{name}:{value}" for name, value in settings)]


# Each one's differences from the defaults. None varies by checkpoint, so it must be stated.
CONVENTIONS: dict[str, dict[str, object]] = {
    "kaldi": {},
    "wespeaker": {"window": "hamming"},
    "3d-speaker": {"full_scale": 1},
    "speechbrain": {
        "features": "speechbrain",
        "window": "periodic_hamming",
        "full_scale": 1,
        "preemphasis": 0,
    },
    "nemo": {"features": "nemo", "window": "hann", "full_scale": 1},
    "redimnet": {
        "features": "redimnet",
        "window": "periodic_hamming",
        "full_scale": 1,
        "filters": 72,
        "shift_ms": None,
        "standardise": None,
    },
    "redimnet2": {"features": "redimnet2", "window": "hamming", "filters": 72, "standardise": True},
    "waveform": {"features": "waveform", "full_scale": 1},
}
# What the makers' export scripts write: the first input, the last output, and any fixed filters.
SIGNATURES = {
    ("feats", "embs", None): "wespeaker",
    ("input_features", "last_hidden_state", 80): "wespeaker",  # by onnx-community
    ("feature", "embedding", None): "3d-speaker",
    ("audio_signal", "embs", 80): "nemo",  # SpeakerNet, with 64 filters, has shorter frames.
}
# The keys of sherpa-onnx's metadata, and the setting that each one states.
METADATA = {
    "sample_rate": "sample_rate",
    "feat_dim": "filters",
    "window_type": "window",
    "window_size_ms": "frame_ms",
    "window_stride_ms": "shift_ms",
}
WHOLE_CONVENTION = "emosv_convention"  # The key under which a fine-tuned encoder states it.


class Export(msgspec.Struct, frozen=True):
    """What an ONNX file tells of itself."""

    input: str
    shape: Shape  # of that input
    output: str
    metadata: Mapping[str, str]

    @property
    def framework(self) -> str:
        return self.metadata.get("framework", "").lower()

    @property
    def filters(self) -> int | None:
        """The size of the one fixed axis among the last two, since frames vary."""
        fixed = [size for size in self.shape[1:][-2:] if size and size > 1]
        return fixed[0] if len(fixed) == 1 and len(self.shape) > 2 else None


def _declared_name(export: Export) -> str:
    name = export.framework
    if not name and len(export.shape) == 3:
        keys = ((export.input, export.output, filters) for filters in (None, *export.shape[1:]))
        name = next((SIGNATURES[key] for key in keys if key in SIGNATURES), "")
    if name not in CONVENTIONS:
        raise EmosvError(
            f"the encoder does not say what its input '{export.input}' must hold. State that after "
            f"its name, as in model.onnx@wespeaker. The conventions are {', '.join(CONVENTIONS)}; "
            "docs/encoders.md describes them"
        )
    normalisation = "per_feature" if name == "nemo" else "global-mean"
    if (found := export.metadata.get("feature_normalize_type")) and found != normalisation:
        raise EmosvError(f"the encoder's feature_normalize_type is {found}, not {normalisation}")
    return name


def _declared_settings(export: Export, name: str) -> dict[str, object]:
    settings: dict[str, object] = {}
    if export.filters and name != "waveform":
        settings["filters"] = export.filters
    if export.framework in ("", name):  # Another framework's metadata is overruled as a whole.
        metadata = export.metadata
        settings |= {field: metadata[key] for key, field in METADATA.items() if key in metadata}
        if "normalize_samples" in metadata:
            settings["full_scale"] = 1 if metadata["normalize_samples"] == "1" else PEAK_16_BIT
    return settings


def choose_convention(export: Export, stated: Sequence[str] = ()) -> Convention:
    """The user's words, each a convention or SETTING:VALUE, prevail over the export's."""
    if not stated and (whole := export.metadata.get(WHOLE_CONVENTION)):
        stated = whole.split()
    names = [word for word in stated if ":" not in word] or [_declared_name(export)]
    if len(names) > 1:
        raise EmosvError(f"an encoder has one convention, not {' and '.join(names)}")
    if (name := names[0].lower()) not in CONVENTIONS:
        raise EmosvError(f"there is no convention '{name}'; {nearest(name, CONVENTIONS)}")
    given = dict(word.split(":", 1) for word in stated if ":" in word)
    for key in given.keys() - (known := Convention.__struct_fields__):
        raise EmosvError(f"an encoder has no setting '{key}'; {nearest(key, known)}")
    settings = CONVENTIONS[name] | _declared_settings(export, name) | given
    if missing := "".join(f"@{key}:VALUE" for key, value in settings.items() if value is None):
        raise EmosvError(
            f"{name}'s checkpoints differ, so add {missing} to the encoder's name; "
            "docs/encoders.md says where to find the values"
        )
    try:
        return msgspec.convert(settings, Convention, strict=False)
    except msgspec.ValidationError as cause:
        raise EmosvError(f"the encoder's metadata or name cannot be used: {cause}") from None
