#!/usr/bin/env python3
"""How fast a packed model answers.

latency    a 3 s clip, from a cold start and with the model loaded
threads    Recognizer.verify from two threads, and a short call beside a long one
bulk       emosv score on many trials, beside emosv embed on the same recordings
identify   emosv identify among many speakers

The recordings are the first of a folder. The many speakers are copies of a hundred enrolments.
"""

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from common import hardware, path

from emosv import EmosvError, Recognizer, commands
from emosv.io.audio_files import find_files, is_audio
from emosv.io.files import write_lines

ENROLLED, TAKES = 100, 3
LONG_MINUTES = 20


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s, {self.peak_gb:.2f} GB"


def emosv(*words: object) -> Cost:
    """Return what one run of the command costs. Linux counts this process's size into its peak."""
    started = time.perf_counter()
    command = [str(word) for word in (Path(sys.executable).with_name("emosv"), *words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise EmosvError(f"emosv {words[0]} failed")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu_seconds, usage.ru_maxrss / 1e6)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_ms(work: Callable[[], object], repeats: int) -> str:
    return f"{1000 * statistics.median(seconds_of(work) for _ in range(repeats)):.1f} ms"


class Bench:
    def __init__(self, arguments: Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.clip = arguments, folder, folder / "clip.wav"
        self.files = list(islice(find_files(arguments.audio_dir, is_audio), arguments.recordings))
        self.samples, self.rate = soundfile.read(self.files[0], dtype="float32")
        soundfile.write(self.clip, np.resize(self.samples, 3 * self.rate), self.rate)
        self.recognizer = Recognizer(arguments.model_dir, folder / "speakers")
        self.options = "--model", arguments.model_dir, "--speakers", folder / "speakers"
        for name in range(ENROLLED):
            takes = (self.files[(TAKES * name + take) % len(self.files)] for take in range(TAKES))
            self.recognizer.enroll(str(name), takes)

    def verify(self) -> object:
        return self.recognizer.verify("0", self.clip)

    def latency(self) -> None:
        print(f"Recognizer.enroll: {median_ms(lambda: self.recognizer.enroll('1', self.clip), 20)}")
        print(f"Recognizer.verify: {median_ms(self.verify, 100)}")
        cold = min(emosv("verify", *self.options, 0, self.clip) for _ in range(3))
        print(f"emosv verify, cold: {cold}")

    def threads(self) -> None:
        def calls_a_second(threads: int) -> float:
            with ThreadPoolExecutor(threads) as pool:
                calls = range(self.arguments.calls)
                return len(calls) / seconds_of(
                    lambda: list(pool.map(lambda _: self.verify(), calls))
                )

        one, two = np.max([[calls_a_second(1), calls_a_second(2)] for _ in range(2)], 0)
        print(f"one thread: {one:.0f} calls a second; two: {two / one:.2f} times that")
        long = np.resize(self.samples, 60 * LONG_MINUTES * self.rate)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.recognizer.verify, "0", long, self.rate)
            waits = [seconds_of(self.verify)]
            while not running.done():
                waits.append(seconds_of(self.verify))
            running.result()
        print(f"slowest call beside one on {LONG_MINUTES} minutes: {1000 * max(waits):.0f} ms")

    def bulk(self) -> None:
        names = np.array([f"u{number}" for number in range(len(self.files))], object)
        pairs = names[
            np.random.default_rng(0).integers(len(names), size=(self.arguments.trials, 2))
        ]
        write_lines(
            scp := self.folder / "wav.scp", map("{} {}".format, names, self.files, strict=True)
        )
        write_lines(trials := self.folder / "trials", map(" ".join, pairs))
        model = "--model", self.arguments.model_dir
        embed = emosv("embed", *model, self.folder / "vectors.ark", scp)
        score = emosv("score", *model, "--audio-root", self.folder, trials, self.folder / "scores")
        print(f"emosv embed, {len(names):,} recordings: {embed}")
        print(f"emosv score, {len(pairs):,} trials among them: {score}")
        more = score.seconds / embed.seconds - 1, score.cpu_seconds / embed.cpu_seconds - 1
        print("scoring costs {:.0%} more than embedding, and {:.0%} more CPU".format(*more))

    def identify(self) -> None:
        count = self.arguments.speakers
        with closing(sqlite3.connect(self.folder / "speakers")) as database, database:
            row = "SELECT ?, count, recordings, model FROM speakers WHERE name = ?"
            copies = ((str(name), str(name % ENROLLED)) for name in range(ENROLLED, count))
            database.executemany(f"INSERT INTO speakers {row}", copies)
        cold = min(emosv("identify", *self.options, self.clip) for _ in range(3))
        print(f"emosv identify among {count:,}: {cold}")
        loaded = median_ms(lambda: self.recognizer.identify(self.clip), 7)
        print(f"Recognizer.identify among them: {loaded}")


PARTS = ("latency", "bulk", "identify", "threads")


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, action="append", help="a part to run (default: all)")
    add("--recordings", type=commands.at_least_one, default=5000, metavar="N")
    add("--trials", type=commands.at_least_one, default=1_000_000, metavar="N")
    add("--speakers", type=commands.at_least_one, default=100_000, metavar="N")
    add(
        "--calls",
        type=commands.at_least_one,
        default=300,
        metavar="N",
        help="for each thread count",
    )
    add("model_dir", type=path)
    add("audio_dir", type=path, help="a folder of speech, as WAV")
    arguments = parser.parse()
    print(hardware())
    for part in arguments.only or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            getattr(Bench(arguments, Path(folder)), part)()


if __name__ == "__main__":
    commands.run(main)
