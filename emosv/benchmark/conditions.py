"""The benchmark's conditions: which channel, on which side of a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from emosv.augment.kinds import seeded_by
from emosv.augment.sound_folder import SoundFolder
from emosv.benchmark import channels
from emosv.benchmark.channels import RATE, Channel, Sound, coded, in_room, saved_as, with_noise
from emosv.errors import EmosvError, nearest
from emosv.types import Array

# It seeds every draw. Raise it with any change to the trials, the subset or a channel.
VERSION = 1
CLEAN = "clean"


@dataclass(frozen=True)
class Condition:
    name: str
    description: str
    channel: Channel | None = None

    @property
    def on_enrolment(self) -> bool:
        return self.name.startswith("both-")

    def degrade(self, signal: Array, key: str) -> Array:
        """Return the degraded samples, within full scale. They follow from the utterance's id."""
        if not (self.channel and np.isfinite(signal).all() and signal.any()):
            return signal
        degraded = self.channel(signal, seeded_by(f"{self.name} {key}", VERSION))
        return (degraded / np.abs(degraded).max(initial=1)).astype(np.float32)


def _noise(folder: SoundFolder | None, synthetic: Sound) -> tuple[str, Sound]:
    return ("recorded", partial(folder.noise, rate=RATE)) if folder else ("synthetic", synthetic)


def _shared_noise(
    name: str, folder: SoundFolder | None, synthetic: Sound, snr_db: int
) -> Condition:
    kind, noise = _noise(folder, synthetic)
    channel = with_noise(noise(seeded_by(name, VERSION)), snr_db)
    return Condition(f"both-{name}", f"{kind} {name}, at an SNR of {snr_db} dB", channel)


def all_conditions(
    noises: SoundFolder | None = None, rooms: SoundFolder | None = None
) -> list[Condition]:
    """Return every condition. Noises and rooms are synthetic where no folder is given."""
    noise_kind, noise = _noise(noises, channels.any_noise)
    room_kind = "recorded" if rooms else "synthetic"
    room: Sound = partial(rooms.room, rate=RATE) if rooms else channels.far_room
    noisy_room = f"a {room_kind} room and {noise_kind} noise for each test, at 10 to 20 dB"
    return [
        Condition(CLEAN, "the corpus as it is"),
        Condition("clean-subset", "the channels' trials, with no channel"),
        Condition("test-telephone", "300 to 3,400 Hz, µ-law at 8 kHz", channels.telephone),
        Condition("test-microphone", "a synthetic microphone for each test", channels.microphone),
        Condition("test-noisy-room", noisy_room, channels.noisy_room(room, noise)),
        Condition("both-mulaw", "µ-law at 8 kHz", saved_as("ULAW", 8000)),
        Condition("both-11khz", "sampled at 11.025 kHz", saved_as("PCM_16", 11025)),
        Condition("both-gsm", "GSM 06.10", saved_as("GSM610", 8000)),
        Condition("both-adpcm", "ADPCM at 16 kbit/s", saved_as("NMS_ADPCM_16", 8000)),
        Condition("both-opus", "Opus at 8 kbit/s", coded("libopus", 8000)),
        Condition("both-mp3", "MP3 at 16 kbit/s", coded("libmp3lame", 16000)),
        Condition("both-aac", "AAC at 12 kbit/s", coded("aac", 12000)),
        Condition("both-g722", "G.722 at 64 kbit/s", coded("g722", 64000)),
        _shared_noise("buzz-100hz", None, lambda _: channels.buzz(100), 10),
        _shared_noise("buzz-120hz", None, lambda _: channels.buzz(120), 10),
        _shared_noise("engine", noises and noises.named("engine|chainsaw"), channels.engine, 10),
        _shared_noise("crying", noises and noises.named("baby|crying"), channels.crying, 10),
        _shared_noise("rain", noises and noises.named(r"(?<![a-z])rain"), channels.rain, 15),
        Condition("both-room", f"one {room_kind} room", in_room(room(seeded_by("room", VERSION)))),
        Condition("both-clipped", "clipped 22 dB below the peak", channels.clipped_below_peak(22)),
        Condition("both-clipped-rms", "clipped at the RMS level", channels.clipped_at_rms),
        Condition("both-wrong-rate", "22.05 kHz read as 16 kHz", channels.misread(22050)),
    ]


def choose(conditions: Sequence[Condition], patterns: Sequence[str]) -> list[Condition]:
    """Return `clean` and the conditions that match a pattern such as `both-*`, in order."""
    names, chosen = [condition.name for condition in conditions], {CLEAN}
    for pattern in patterns:
        if not (matching := {name for name in names if fnmatchcase(name, pattern)}):
            raise EmosvError(f"no condition is called '{pattern}'; {nearest(pattern, names)}")
        chosen |= matching
    return [condition for condition in conditions if condition.name in chosen]
