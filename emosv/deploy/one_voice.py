"""The check that an enrolment is one person's voice.

Each recording is cut into stretches of speech, and the model scores every stretch against every
other. Average linkage then parts them in two. The larger group enrols, and the smaller is tested.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from emosv.deploy.extraction import source_of
from emosv.deploy.model import Model
from emosv.errors import UnusableAudio
from emosv.frontend import vad
from emosv.systems import Recordings
from emosv.types import Array

STRETCH_S, MAX_STRETCHES = 1.0, 12  # the least speech in one, and the most of a recording
LEAST_LLR = -1.4  # Two people are then four times as likely as one; see benchmarks/enrolment.py.


class Stretch(NamedTuple):
    name: str
    vectors: Recordings


def stretches_of(model: Model, signal: Array, name: str, whole: Recordings) -> Iterator[Stretch]:
    """Of equal amounts of speech. A short recording is one stretch."""
    rate = model.sample_rate
    frames = np.flatnonzero(
        vad.detect_speech(signal, rate, model.packed.manifest.features.min_speech_s).speech
    )
    if (count := min(int(len(frames) * vad.SHIFT_S / STRETCH_S), MAX_STRETCHES)) < 2:
        yield Stretch(name, whole)
        return
    for part in np.array_split(frames * vad.SHIFT_S, count):
        start, end = part[0], part[-1] + vad.SHIFT_S
        source = source_of(signal[round(start * rate) : round(end * rate)], rate)
        with suppress(UnusableAudio):
            yield Stretch(f"{name} from {start:.1f} to {end:.1f} s", model.extractor.one(source))


def odd_voice(model: Model, parts: Sequence[Recordings]) -> tuple[Array, float]:
    """Which parts form the smaller of two groups, and their mean llr against the larger."""
    from scipy.cluster import hierarchy  # Only an enrolment waits for it.

    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    members = owners[:, None] == np.arange(len(parts))
    llrs = model.score_matrix(parts, Recordings.joined(parts)) @ (members / members.sum(0))
    pairs = (llrs + llrs.T)[np.triu_indices(len(parts), 1)] / 2
    tree = hierarchy.linkage(pairs.max() - pairs, "average")
    is_odd = hierarchy.cut_tree(tree, 2).ravel() == 1
    is_odd = ~is_odd if is_odd[owners].mean() > 0.5 else is_odd
    odd, others = (Recordings.joined(list(compress(parts, side))) for side in (is_odd, ~is_odd))
    return is_odd, float(model.score_matrix([others], odd).mean())


def require_one_voice(model: Model, parts: Sequence[Stretch]) -> None:
    if len(parts) < 2:
        return
    is_odd, llr = odd_voice(model, [part.vectors for part in parts])
    if llr < LEAST_LLR:
        odd, others = ([part.name for part in compress(parts, side)] for side in (is_odd, ~is_odd))
        raise UnusableAudio(
            f"the enrolment holds more than one voice: {' and '.join(odd[:5])} does not match "
            f"{others[0]} (llr {llr:.1f}). Enrol one person's recordings, with any prompt cut out"
        )
