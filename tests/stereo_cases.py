"""Two-channel recordings made from speech: `LIKE` may be mixed, and `CALLS` may not.

Each case takes one speaker's audio, another's and a random generator, all at 16 kHz.
"""

import io

import av
import numpy as np
from scipy.signal import fftconvolve

RATE = 16000


def stereo(left, right):
    size = max(len(left), len(right))
    return np.stack([np.pad(x, (0, size - len(x))) for x in (left, right)], 1).astype(np.float32)


def noisy(signal, rng, snr):
    return signal + rng.normal(0, signal.std() * 10 ** (-snr / 20), signal.shape)


def room(signal, rng, rt60, direct_db=0):
    time = np.arange(int(rt60 * RATE)) / RATE
    response = rng.normal(size=len(time)) * 10 ** (-3 * time / rt60)
    response /= np.linalg.norm(response)
    response[0] = 10 ** (direct_db / 20)
    return fftconvolve(signal, response)[: len(signal)] / 2


def coded(samples, codec):
    """Through a joint-stereo codec at 24 kbit/s."""
    with av.open(file := io.BytesIO(), "w", "matroska") as output:
        stream = output.add_stream(codec, RATE, layout="stereo", bit_rate=24000)
        frame = av.AudioFrame.from_ndarray(np.array(samples.T, order="C"), "fltp", "stereo")
        frame.sample_rate = RATE
        output.mux([*stream.encode(frame), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue())) as container:
        converter = av.AudioResampler("fltp", rate=RATE)
        frames = (f for frame in container.decode(audio=0) for f in converter.resample(frame))
        return np.hstack([frame.to_ndarray() for frame in frames]).T


def later(signal, samples):
    return np.pad(signal, (samples, 0))


def leaking(samples, rng, db):
    """With crosstalk `db` down, and line noise."""
    return noisy(samples + 10 ** (-db / 20) * samples[:, ::-1], rng, 35).astype(np.float32)


def turns(a, b):
    return stereo(a, later(b, len(a)))


def late(a, b):
    """The agent says 2.5 s after two minutes."""
    return turns(np.resize(a, 120 * RATE), b[: 5 * RATE // 2])


def click(signal, rng):
    hiss = rng.normal(0, signal.std() / 100, len(signal))
    hiss[len(signal) // 2] = 1
    return hiss


LIKE = {
    "identical": lambda a, b, rng: stereo(a, a),
    "inverted and 20 dB down": lambda a, b, rng: stereo(a, -0.1 * a),
    "delayed 20 ms": lambda a, b, rng: stereo(a, later(a, 320)),
    "noise at 5 dB": lambda a, b, rng: stereo(noisy(a, rng, 5), noisy(a, rng, 5)),
    "one side in noise at 0 dB": lambda a, b, rng: stereo(a, noisy(a, rng, 0)),
    "two rooms": lambda a, b, rng: stereo(room(a, rng, 0.3), room(a, rng, 0.6)),
    "near and far": lambda a, b, rng: stereo(a, noisy(later(room(a, rng, 0.7, -6), 160), rng, 15)),
    "a bright microphone": lambda a, b, rng: stereo(a, np.diff(a)),
    "MP3": lambda a, b, rng: coded(stereo(a, 0.5 * later(a, 16)), "mp3"),
    "Opus, one side silent": lambda a, b, rng: coded(stereo(a, 0 * a), "libopus"),
    "silent": lambda a, b, rng: stereo(0 * a, a),
    "hiss": lambda a, b, rng: stereo(a, rng.normal(0, a.std() / 3, len(a))),
    "a click": lambda a, b, rng: stereo(a, click(a, rng)),
}
CALLS = {
    "turns": lambda a, b, rng: turns(a, b),
    "turns, crosstalk at -15 dB": lambda a, b, rng: leaking(turns(a, b), rng, 15),
    "turns, the agent 20 dB down": lambda a, b, rng: turns(a, 0.1 * b),
    "turns, noise at 10 dB": lambda a, b, rng: noisy(turns(a, b), rng, 10),
    "turns, Opus": lambda a, b, rng: coded(turns(a, b), "libopus"),
    "overlap": lambda a, b, rng: stereo(a, b),
    "overlap, crosstalk at -20 dB": lambda a, b, rng: leaking(stereo(a, b), rng, 20),
    "late": lambda a, b, rng: late(a, b),
    "late, crosstalk at -20 dB": lambda a, b, rng: leaking(late(a, b), rng, 20),
}
