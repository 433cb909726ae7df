"""Test audio through simulated channels, for cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from emosv.augment.unseen_channels import unseen_channel
from emosv.corpus.signals import by_recording, opened
from emosv.io.data import Utterance
from emosv.io.files import digest, replacing, signature


def mismatched(utterances: Sequence[Utterance], data: Path, folder: Path) -> list[Utterance]:
    """Return each utterance through a kind of microphone and room that training lacks."""
    names = {u.id: digest(u.id, u.segment, signature(u.audio) or u.audio) for u in utterances}
    paths = {key: folder / f"{name}.wav" for key, name in names.items()}
    wanted = by_recording([u for u in utterances if not paths[u.id].exists()])
    for utterance, recording in opened(wanted, data):
        signal = recording.read(recording.rate, *utterance.span)
        if np.isfinite(signal).all() and signal.any():
            signal = unseen_channel(
                signal, recording.rate, np.random.default_rng([*utterance.id.encode()])
            )
        with replacing(paths[utterance.id]) as file:
            soundfile.write(file, signal, recording.rate, "PCM_16", format="WAV")
    return [replace(u, audio=str(paths[u.id]), segment=None) for u in utterances]
