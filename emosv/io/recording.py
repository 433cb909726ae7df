"""What every source of audio shares: one channel, one rate, and the limit on its length."""

from abc import ABC, abstractmethod

import numpy as np
import soxr

from emosv.errors import EmosvError
from emosv.io.stereo import ChannelComparison
from emosv.types import Array

MAX_HOURS = 4
MAX_OVERSHOOT_S = 0.5
BLOCK_SAMPLES = 2**20
OUT_OF_PHASE = -0.5  # a channel that correlates less than this with the first is inverted


def resample(signal: Array, rate: float, target_rate: int) -> Array:
    return signal if rate == target_rate else soxr.resample(signal, rate, target_rate)


def _in_phase(samples: Array) -> Array:
    """Invert those of the (samples, channels) that would cancel the first channel."""
    channels = np.array(samples.T, np.float32, order="C")
    channels -= channels.mean(1, keepdims=True)
    norms = np.sqrt(np.einsum("cs,cs->c", channels, channels))
    inverted = channels @ channels[0] < OUT_OF_PHASE * norms * norms[0]
    return np.where(inverted, -channels.T, samples) if inverted.any() else samples


def to_mono(samples: Array, bits: int | None = None) -> Array:
    """Mix (samples, channels) down to (samples,), with full scale at 1.

    Integers fill their type, unless `bits` says how many of its bits they use.
    """
    if samples.dtype.kind == "u":
        return to_mono(samples / 2 ** ((bits or 8 * samples.itemsize) - 1) - 1)
    if samples.shape[1] == 1 or not len(samples):
        mono = samples[:, 0].astype(np.float32)
    else:
        with np.errstate(invalid="ignore", over="ignore"):  # the front end names a NaN or an inf
            mono = _in_phase(samples).mean(1, np.float32)
    if samples.dtype.kind == "i":
        mono *= 2.0 ** (1 - (bits or 8 * samples.itemsize))
    return mono


class Downmix:
    """Makes a recording mono block by block: one channel, or the mix of like channels."""

    def __init__(self, name: str, channel: int | None) -> None:
        self._name, self._channel, self._comparison = name, channel, ChannelComparison(name)

    def mono(self, block: Array, rate: float, bits: int | None = None) -> Array:
        channel, count = self._channel, block.shape[1]
        if channel is None:
            self._comparison.add(block, rate)
            return to_mono(block, bits)
        if not np.issubdtype(type(channel), np.integer) or not 0 <= channel < count:
            raise EmosvError(
                f"{self._name} has {count} channel(s), counted from 0, and so no channel "
                f"{channel!r}. Correct --channel, channel= or the segments file"
            )
        return to_mono(block[:, channel, None], bits)

    def require_same_speech(self) -> None:
        """Refuse the blocks so far if they mixed different speech."""
        self._comparison.require_same_speech()


def require_within_limit(name: str, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise EmosvError(
            f"{name} lasts {seconds / 3600:.1f} hours, over the limit of {MAX_HOURS}. Cut it up; "
            "in a data folder, a segments file does that"
        )


def truncated(name: str) -> EmosvError:
    return EmosvError(f"{name} is truncated: it ends before its header says. Copy it again")


def damaged(name: str, cause: str) -> EmosvError:
    return EmosvError(
        f"{name} is damaged, truncated or of no known format ({cause}). "
        "Copy it again, or convert it"
    )


class Recording(ABC):
    """An open recording, from which any stretch can be read: of one channel, or of their mix."""

    def __init__(self, name: str, rate: int, seconds: float, channel: int | None) -> None:
        self.name, self.rate, self.seconds = name, rate, seconds
        self._downmix = Downmix(name, channel)

    def span(self, start: float = 0, end: float = -1) -> tuple[float, float]:
        """Return a stretch in seconds by Kaldi's rules.

        An end of -1 is the recording's, and a small overshoot is clipped.
        """
        if max(start, end) > self.seconds + MAX_OVERSHOOT_S:
            raise EmosvError(
                f"{self.name} lasts {self.seconds:.2f} s, but a segment runs from {start} s to "
                f"{end} s. Correct the segments file"
            )
        start, end = min(start, self.seconds), self.seconds if end < 0 else min(end, self.seconds)
        require_within_limit(self.name, end - start)
        return start, end

    def read(self, rate: int, start: float = 0, end: float = -1) -> Array:
        """Mono float32 samples at `rate`. Only the result is ever whole in memory."""
        samples = self._read(rate, *self.span(start, end))
        self._downmix.require_same_speech()
        return samples

    @abstractmethod
    def _read(self, rate: int, start: float, end: float) -> Array:
        """Return the samples of a stretch that `span` has checked."""
