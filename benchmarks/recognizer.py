#!/usr/bin/env python3
"""How fast a packed model answers for a 3 s clip: from a cold start, loaded, and among 10,000."""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from common import hardware, path

from emosv import Recognizer, commands

SPEAKERS, ENROLLED = 10_000, 100  # the others are copies of those enrolled


def median_ms(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--speakers", type=int, default=SPEAKERS)
    parser.add_argument("model_dir", type=path)
    parser.add_argument("audio", type=path, help="any speech; it is cut or repeated to 3 s")
    arguments = parser.parse()
    samples, rate = soundfile.read(arguments.audio, dtype="float32")
    samples, rng = np.resize(samples, 3 * rate), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        clip, speakers = Path(folder, "clip.wav"), Path(folder, "speakers")
        soundfile.write(clip, samples, rate)
        recognizer, names = (
            Recognizer(arguments.model_dir, speakers),
            map(str, range(arguments.speakers)),
        )

        def enroll() -> None:
            noisy = samples + 0.01 * samples.std() * rng.standard_normal(len(samples), np.float32)
            recognizer.enroll(next(names), noisy, sample_rate=rate)

        print(f"{hardware()}; medians, with {arguments.speakers} speakers enrolled")
        print(f"Recognizer.enroll: {median_ms(enroll, ENROLLED):.1f} ms")
        with closing(sqlite3.connect(speakers)) as database, database:
            row = "SELECT ?, count, recordings, model FROM speakers WHERE name = ?"
            copy = f"INSERT INTO speakers {row}"
            database.executemany(copy, ((name, str(int(name) % ENROLLED)) for name in names))
        print(f"Recognizer.verify: {median_ms(lambda: recognizer.verify('0', clip), 100):.1f} ms")
        print(f"Recognizer.identify: {median_ms(lambda: recognizer.identify(clip), 20):.1f} ms")
        emosv, files = (
            Path(sys.executable).with_name("emosv"),
            ["--model", arguments.model_dir, "--speakers", speakers],
        )
        for action, *rest in (("verify", "0", clip), ("identify", clip)):
            start = partial(
                subprocess.run, [emosv, action, *files, *rest], check=True, capture_output=True
            )
            print(f"emosv {action}, cold: {median_ms(start, 10):.0f} ms")


if __name__ == "__main__":
    commands.run(main)
