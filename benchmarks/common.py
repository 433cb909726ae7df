"""What the benchmarks share: WAV copies of a corpus, timed runs, and this machine's peak."""

import os
import platform
import re
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from emosv.errors import EmosvError
from emosv.io.audio_files import AUDIO_SUFFIXES, find_files
from emosv.io.files import replacing

RECIPE = Path(__file__).absolute().parent.parent


def path(text: str) -> Path:
    return Path(text).absolute()


def as_wav(corpus: Path, folder: Path) -> Path:
    """Return the corpus with its audio as 16-bit WAV, so that no timing includes decoding Opus."""
    for source in find_files(corpus, lambda name: True):
        is_audio, copy = source.suffix in AUDIO_SUFFIXES, folder / source.relative_to(corpus)
        if not (copy := copy.with_suffix(".wav") if is_audio else copy).exists():
            with replacing(copy) as file:
                if is_audio:
                    samples, rate = soundfile.read(source)
                    soundfile.write(file, samples.clip(-1, 1), rate, "PCM_16", format="WAV")
                else:
                    file.write(source.read_bytes())
    return folder


def _tree_bytes(pid: int) -> int:
    """Return the proportional set size of a process and all its descendants, on Linux."""
    try:
        children = [
            c
            for task in Path(f"/proc/{pid}/task").iterdir()
            for c in (task / "children").read_text().split()
        ]
        pss = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    except OSError:
        return 0
    return 1024 * int(pss[1] if pss else 0) + sum(_tree_bytes(int(child)) for child in children)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float  # of all processes together, sampled twice a second
    stages: dict[int, float]  # seconds, from one stage's first line to the next one's


def timed_recipe(*options: object) -> Run:
    command = ["bash", str(RECIPE / "run.sh"), *map(str, options)]
    started, peak, marks = time.perf_counter(), 0, []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        output = b""
        while True:
            if select.select([process.stdout], [], [], 0.5)[0]:
                if not (chunk := os.read(process.stdout.fileno(), 65536)):
                    break
                output += chunk
                marks += [
                    (int(n), time.perf_counter()) for n in re.findall(rb"(?m)^stage (\d+)", chunk)
                ]
            else:
                peak = max(peak, _tree_bytes(process.pid))
    if process.returncode:
        raise EmosvError(f"{' '.join(command)} failed:\n{output.decode()}")
    ended, stages = time.perf_counter(), dict[int, float]()
    for (stage, begin), end in zip(marks, [at for _, at in marks[1:]] + [ended], strict=True):
        stages[stage] = stages.get(stage, 0) + end - begin
    return Run(ended - started, peak / 2**30, stages)


def peak_gflops() -> float:
    """Return the GFLOP/s of a large float32 matrix product on all cores."""
    matrix, seconds = np.ones((3000, 3000), np.float32), []
    for _ in range(5):
        started = time.perf_counter()
        np.matmul(matrix, matrix.copy())
        seconds.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(seconds) / 1e9


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = name[1] if name else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"
