"""From each released format to the next.

A migration works on stored names alone, so it needs no change when a Python name does. It keeps a
model's scores, and the layout of the rows in its speakers files.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from emosv.types import Array

OLDEST_FORMAT = 4

Json = dict[str, Any]
Arrays = dict[str, Array]


def identity(manifest: Json) -> str:
    """Of a manifest as it is stored. A speakers file belongs to one identity."""
    if manifest["format"] == 4:
        features = sorted(manifest["features"].items())
        facts = [features, manifest["parameters_sha256"], manifest["encoder_sha256"]]
    else:
        facts = [manifest[key] for key in ("features", "decision", "parameters_sha256", "files")]
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()


@dataclass(frozen=True)
class _Renaming:
    old: Arrays
    new: Arrays

    def has(self, name: str) -> bool:
        return any(f"{key}.".startswith(f"{name}.") for key in self.old)

    def copy(self, old: str, new: str) -> None:
        """An array, or all of those under a name."""
        for key, array in self.old.items():
            if f"{key}.".startswith(f"{old}."):
                self.new[new + key.removeprefix(old)] = array

    def put(self, name: str, value: Any) -> None:
        self.new[name] = np.asarray(value)

    def names(self, name: str, names: Iterable[str]) -> None:
        self.new[name] = np.array(list(names), str)


def _streams_to_5(arrays: _Renaming, has_encoder: bool) -> list[str]:
    """The streams' names, in the order in which format 4 numbers them."""
    classes = {"ivector": "ivector"}
    arrays.copy("background", "streams.ivector.ubm")
    arrays.copy("extractor", "streams.ivector.extractor")
    if arrays.has("envelope"):
        classes["envelope"] = "envelope"
        arrays.copy("envelope.sounds.background", "streams.envelope.model.ubm.ubm")
        arrays.copy("envelope.sounds.centre", "streams.envelope.model.ubm.centre")
        arrays.copy("envelope.extractor", "streams.envelope.model.extractor")
    if arrays.has("moments"):
        classes["moments"] = "moments"
        arrays.copy("moments", "streams.moments.model")
    if has_encoder:
        classes["embedding"] = "encoder"
        for name, value in {"window": "povey", "sample_rate": 16000, "full_scale": 32767.0}.items():
            arrays.put(f"streams.embedding.convention.{name}", value)
    arrays.names("streams", classes)
    for stream, name in classes.items():
        arrays.put(f"streams.{stream}.class", name)
    return list(classes)


def _subsystems_to_5(arrays: _Renaming, streams: list[str]) -> dict[str, tuple[int, ...]]:
    """The shape of each subsystem's part of a speaker's model."""
    shapes, ensemble = {}, "final.ensemble"
    for number, stream in enumerate(streams):
        old, name = f"final.witnesses.streams.{number}", f"{stream}_aasr_plda"
        dimension = len(arrays.old[f"{old}.system.project.mean"])
        arrays.put(f"{ensemble}.dimensions.{stream}", dimension)
        arrays.put(f"{ensemble}.subsystems.{name}.stream", stream)
        arrays.put(f"{ensemble}.subsystems.{name}.back_end.class", "aasr_plda")
        arrays.copy(f"{old}.system", f"{ensemble}.subsystems.{name}.back_end")
        for part in ("cohort", "top"):
            arrays.copy(f"{old}.{part}", f"{ensemble}.t_norms.{name}.{part}")
        shapes[name] = arrays.old[f"{old}.cohort"].shape[1:]
    arrays.names(f"{ensemble}.dimensions", streams)
    arrays.names(f"{ensemble}.t_norms", shapes)
    if "embedding" in streams:
        name = "embedding_plain_cosine"
        arrays.put(f"{ensemble}.subsystems.{name}.stream", "embedding")
        arrays.put(f"{ensemble}.subsystems.{name}.back_end.class", "plain_cosine")
        shapes[name] = (int(arrays.new[f"{ensemble}.dimensions.embedding"]),)
    arrays.names(f"{ensemble}.subsystems", shapes)
    return shapes


def _quality_to_5(arrays: _Renaming, streams: list[str]) -> dict[str, tuple[int, ...]]:
    """The shape of each quality measure in a speaker's model."""
    old, new = "final.witnesses", "final.ensemble.quality"
    arrays.names(f"{new}.unscored", [])
    cepstral = [stream for stream in streams if stream != "embedding"]
    arrays.names(f"{new}.emotion.mixtures", cepstral)
    for number, stream in enumerate(cepstral):
        mixture = f"{new}.emotion.mixtures.{stream}"
        arrays.put(f"{mixture}.class", "mixture_plda")
        for part in ("project", "emotions", "plda"):
            arrays.copy(f"{old}.streams.{number}.system.{part}", f"{mixture}.{part}")
    for part in ("emotions", "typical"):
        arrays.copy(f"{old}.{part}", f"{new}.emotion.{part}")

    attributes, augmented = np.hsplit(arrays.old[f"{old}.readout"], [3])
    weights = {"attributes": attributes, "augmented": augmented, "room": arrays.old[f"{old}.room"]}
    arrays.names(f"{new}.regression.weights", weights)
    for name, array in weights.items():
        arrays.put(f"{new}.regression.weights.{name}", array)
    arrays.copy(f"{old}.rated", f"{new}.regression.rated")

    if "embedding" in streams:
        judged, group, kind = ["embedding"], "spreads", "recording"
    else:
        judged, group, kind = streams[1:], "homes", "enrolment"
    arrays.names(f"{new}.domain", judged)
    for number, stream in enumerate(judged):
        arrays.put(f"{new}.domain.{stream}.class", kind)
        arrays.copy(f"{old}.{group}.{number}", f"{new}.domain.{stream}")
    shapes: dict[str, tuple[int, ...]] = {"out_of_domain": ()} if judged else {}
    return shapes | {"inverse_count": (), "emotion": arrays.old[f"{old}.emotions"].shape}


def _calibration_to_5(
    arrays: _Renaming, stored: str, name: str, scores: list[str], quality: bool
) -> None:
    of_test = ["log_seconds", "emotion", "attributes", "augmented", "surprise"]
    arrays.names(f"{name}.inputs.scores", scores)
    arrays.names(f"{name}.inputs.test_quality", of_test * quality)
    arrays.names(f"{name}.inputs.enrolment_quality", ["inverse_count", "emotion"] * quality)
    for old, new in {"weights": "weights", "test_side": "test", "model_side": "enrolment"}.items():
        arrays.copy(f"{stored}.{old}", f"{name}.{new}")


def _fallback_to_5(arrays: _Renaming, scores: list[str], quality: bool) -> None:
    name = "final.conditions.out_of_domain"
    _calibration_to_5(arrays, "final.fallback.calibration", f"{name}.calibration", scores, quality)
    arrays.put(f"{name}.reliability_shift", 0.0)
    arrays.copy("final.fallback.ramp", f"{name}.ramps.0.limits")
    for field, value in {"measure": "out_of_domain", "of_enrolment": True, "of_test": True}.items():
        arrays.put(f"{name}.ramps.0.{field}", value)


def _emotion_confidence_to_5(arrays: _Renaming) -> None:
    """Format 4 measured none, so it is the classifier's own posterior."""
    name = "final.emotion_confidence"
    arrays.names(f"{name}.measures", ["emotion_margin"])
    for field, value in {"mean": 0.0, "spread": 1.0, "low": -20.0, "high": 20.0}.items():
        arrays.put(f"{name}.standardise.{field}", [value])
    arrays.put(f"{name}.weights", [0.0, 1.0])
    arrays.put("final.least_emotion_probability", 0.0)


def _readout_to_5(arrays: _Renaming, name: str, stream: str, mean: Array, matrix: Array) -> None:
    arrays.put(f"guard.{name}.stream", stream)
    arrays.put(f"guard.{name}.mean", mean.astype(np.float32))
    arrays.put(f"guard.{name}.matrix", matrix.astype(np.float32))


def _lifter(orders: Array) -> Array:
    return 1 + 11 * np.sin(np.pi * orders / 22)


def _ripple(old: Arrays, cepstra: int) -> Array:
    """From an i-vector to its mean shift of the fine cepstra, of length 1 under the prior."""
    weighted = old["background.gmm.weights"][:, None, None] * old["extractor.loadings"]
    shifts = np.linalg.solve(old["background.whiteners"].swapaxes(1, 2), weighted).sum(0)
    fine = shifts[20:cepstra].T / _lifter(np.arange(20, cepstra))
    return fine / np.linalg.norm(fine)


def _band_decibels(deviations: Array, filters: int) -> Array:
    """From the mean cepstra of a moments vector to the levels of ten bands, up to a constant."""
    orders = np.arange(len(deviations))[:, None]
    cosines = np.sqrt(2 / filters) * np.cos(np.pi * orders * (np.arange(filters) + 0.5) / filters)
    levels = 10 / np.log(10) * (orders > 0) * deviations[:, None] / _lifter(orders) * cosines
    return np.column_stack([band.mean(1) for band in np.array_split(levels, min(10, filters), 1)])


def _guard_to_5(arrays: _Renaming, streams: list[str], features: Json) -> None:
    """Format 4 measured no limits. These were chosen on development speakers."""
    new, ensemble = arrays.new, "final.ensemble"
    held_out = arrays.old.get("final.fallback.ramp", np.zeros(2))[1]  # out-of-domain score
    arrays.put("guard.least_leeway", -10.0)  # Such a model has no gate for noise.
    # In few dimensions a voice may lie as far out as a channel does.
    judged = [n for n in streams if n != "embedding" and new[f"{ensemble}.dimensions.{n}"] >= 100]
    arrays.put("guard.in_trained_channels", np.ones(len(judged)))
    for number, stream in enumerate(judged):
        domain = f"{ensemble}.quality.domain.{stream}"
        back_end = f"{ensemble}.subsystems.{stream}_aasr_plda.back_end"
        if f"{domain}.mean" in new and held_out > 0:
            mean, matrix = new[f"{domain}.mean"], new[f"{domain}.whitener"]
            limit = 0.9 * max(held_out, 0.4)
        else:
            mean = new[f"{back_end}.project.mean"]
            matrix = new[f"{back_end}.project.matrix"] @ new[f"{back_end}.plda.anyone.whiteners"][0]
            limit = len(mean) * {"ivector": 0.85, "envelope": 0.4, "moments": 0.27}[stream]
        matrix = matrix / np.sqrt(len(mean) * limit)
        _readout_to_5(arrays, f"displacements.{number}", stream, mean, matrix)
    if "ivector" in judged and features["cepstra"] >= 40:
        mean = new[f"{ensemble}.subsystems.ivector_aasr_plda.back_end.project.mean"]
        ripple = _ripple(arrays.old, features["cepstra"]) / np.sqrt(0.7)
        _readout_to_5(arrays, "ripple", "ivector", mean, ripple)
    if "moments" not in streams:
        return

    deviations = new["streams.moments.model.deviations"]
    mean, size = (
        new[f"{ensemble}.subsystems.moments_aasr_plda.back_end.project.mean"],
        len(deviations),
    )
    # Clean neutral speech varies about a tenth less than all of training does.
    diagonal = np.append(np.zeros(size), np.equal(*np.triu_indices(size)))
    spread = 9.75 * diagonal[:, None] / (diagonal @ mean)
    _readout_to_5(arrays, "dynamic_range", "moments", 0.905 * mean, spread)

    # A model with an encoder kept only the mean with the augmentations, whose noise fills any band.
    plain = new.get(f"{ensemble}.quality.domain.moments.mean")
    mean, limit_db = (mean, 24) if plain is None else (plain, 16)
    levels = np.pad(
        _band_decibels(deviations, features["filters"]), ((0, len(mean) - size), (0, 0))
    )
    _readout_to_5(arrays, "band_levels", "moments", mean, levels / limit_db)


def _from_4(manifest: Json, old: Arrays) -> tuple[Json, Arrays]:
    arrays, encoder = _Renaming(old, {}), manifest["encoder_sha256"]
    streams = _streams_to_5(arrays, has_encoder=bool(encoder))
    shapes = _subsystems_to_5(arrays, streams) | _quality_to_5(arrays, streams)
    arrays.names("final.ensemble.layout.shapes", shapes)
    for name, shape in shapes.items():
        arrays.put(f"final.ensemble.layout.shapes.{name}", shape)

    cosine = ["embedding_plain_cosine"] if encoder else []
    scores = [f"{stream}_aasr_plda{part}" for stream in streams for part in ("", "_cohort")]
    arrays.put("final.class", "final")
    _calibration_to_5(
        arrays, "final.calibration", "final.calibration", scores + cosine, quality=True
    )
    arrays.names("final.conditions", ["out_of_domain"] * arrays.has("final.fallback"))
    if arrays.has("final.fallback"):
        _fallback_to_5(arrays, cosine or scores, quality=not encoder)
    _emotion_confidence_to_5(arrays)
    arrays.copy("final.reliability", "final.reliability")
    arrays.put("final.single_recording_shift", 0.0)
    measures = ["log_seconds", "emotion_odds", "distinctness", "room"]
    arrays.names("final.reliability.measures", measures)

    _guard_to_5(arrays, streams, manifest["features"])

    files = {"streams.embedding.onnx": encoder} if encoder else {}
    return manifest | {"format": 5, "files": files}, arrays.new


def _conventions_to_6(arrays: _Renaming) -> None:
    """Every encoder of format 5 was given Kaldi's filterbanks."""
    kaldi = {
        "features": "kaldi",
        "filters": 80,
        "frame_ms": 25.0,
        "shift_ms": 10.0,
        "preemphasis": 0.97,
        "standardise": False,
    }
    for stream in arrays.old["streams"]:
        if arrays.has(convention := f"streams.{stream}.convention"):
            for field, value in kaldi.items():
                arrays.put(f"{convention}.{field}", value)


def _final_to_6(arrays: _Renaming) -> None:
    """The frozen classes of this package score it, and the guard is one of its fields."""
    arrays.put("final.class", "final_of_format_5")
    arrays.copy("guard", "final.guard")
    for key, array in arrays.old.items():
        if key.endswith(".back_end.class") and array == "displacement":
            arrays.put(key, "displacement_of_format_5")


def _from_5(manifest: Json, old: Arrays) -> tuple[Json, Arrays]:
    arrays = _Renaming(old, dict(old))
    _final_to_6(arrays)
    _conventions_to_6(arrays)
    # These models were trained with their pauses, so the VAD cuts out only the long ones.
    features = manifest["features"] | {"vad": "neural", "shortest_cut_s": 2}
    return manifest | {"format": 6, "features": features}, arrays.new


MIGRATIONS: dict[int, Callable[[Json, Arrays], tuple[Json, Arrays]]] = {4: _from_4, 5: _from_5}


def migrate(manifest: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """A stored manifest and its arrays, in today's format."""
    while step := MIGRATIONS.get(manifest["format"]):
        manifest, arrays = step(manifest, arrays)
    return manifest, arrays


def migrate_speakers(database: sqlite3.Connection) -> None:
    """Before a speakers file is added to. Format 1 lacks fingerprints, and is read as it is."""
    if database.execute("PRAGMA user_version").fetchone()[0] == 1:
        database.execute("ALTER TABLE speakers ADD COLUMN fingerprints BLOB DEFAULT x''")
        database.execute("PRAGMA user_version = 2")
