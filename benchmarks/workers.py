#!/usr/bin/env python3
"""How long a larger corpus would take on a cluster, from one run's logs and simulated workers.

EXP_DIR is a fresh local run, made with the --nj that is given here. Its maps are run again through
the real Jobs and Dask on loopback, with as many more shards as the larger corpus would have. Each
shard sleeps for as long as it took. What a step's own process took grows in proportion, which
overstates it. Waits in the queue and the speed of the shared disk are not simulated.
"""

import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from common import path
from distributed import LocalCluster

from emosv import commands
from emosv.config.loading import load_config
from emosv.evaluation.tables import Cell, Table
from emosv.models.training import extractor_shard_size
from emosv.options import Config
from emosv.parallel.cluster import NO_HTTP
from emosv.parallel.command import Command
from emosv.parallel.jobs import Jobs
from emosv.pipeline.parts import TRAINING, read_indexes

FINISHED = r"finished in (\S+) s"
Growth = tuple[float, float]  # of a step's shards, and of the work in each


def maps_in(log_dir: Path) -> Iterator[tuple[str, list[float]]]:
    """Yield each map's name, and the seconds of its shards. A job logs once an iteration."""
    logs = defaultdict(list)
    for file in log_dir.glob("*.[0-9]*.log"):
        logs[file.name.split(".")[0]].append(map(float, re.findall(FINISHED, file.read_text())))
    for name, shards in logs.items():
        yield from ((name, list(seconds)) for seconds in zip(*shards, strict=False))


def steps_seconds(log_dir: Path) -> float:
    texts = (file.read_text() for file in log_dir.glob("*.log"))
    return sum(float(each) for text in texts for each in re.findall(f"# {FINISHED}", text))


def extractor_growth(exp: Path, config: Config, times: float) -> Growth:
    options = config.extractor
    present = sum(map(len, read_indexes(exp / "extractor", "stats", TRAINING).values()))
    counts = [min(n, options.max_utterances or n) for n in (present, round(times * present))]
    small, large = (
        extractor_shard_size(count, config.features.dimension, options.rank) for count in counts
    )
    return counts[1] / counts[0] * small / large, large / small


def growth_of(exp: Path, folder: str, name: str, times: float) -> Growth:
    if folder == "ubm":  # taken to be at ubm.max_frames already
        return 1, 1
    if folder in ("backend", "dictionaries", "calibration"):  # a job for each model or fold
        return 1, times
    if folder != "extractor" or name == "stats":
        return times, 1
    shards, work = extractor_growth(exp, load_config(exp / "config.yaml"), times)
    return shards, work if name in ("multiply", "expect") else 1  # the other two add up sums


def pause(_job: int, seconds: float) -> None:
    time.sleep(seconds)


def replay(jobs: Jobs, shards: list[float], growth: Growth) -> tuple[int, float]:
    count = max(1, round(len(shards) * growth[0]))
    started = time.perf_counter()
    list(jobs.map("pause", pause, [growth[1] * each for each in islice(cycle(shards), count)]))
    return count, time.perf_counter() - started


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--times", type=float, default=150, help="the corpus's size (default: 150)")
    parser.add_argument("--workers", type=commands.at_least_one, default=200)
    parser.add_argument("--nj", type=commands.at_least_one, default=2)
    parser.add_argument("exp_dir", type=path)
    arguments = parser.parse()
    exp, times, workers = arguments.exp_dir, arguments.times, arguments.workers

    rows: list[list[Cell]] = []
    loopback = {"dashboard_address": NO_HTTP, "worker_dashboard_address": NO_HTTP}
    with (
        LocalCluster(1, threads_per_worker=workers, host="127.0.0.1", **loopback) as cluster,
        tempfile.TemporaryDirectory() as logs,
        closing(Jobs(workers, Command(address=cluster.scheduler_address), Path(logs))) as jobs,
    ):
        list(jobs.map("pause", pause, [0.0]))  # so that no map pays for connecting
        for log_dir in sorted(exp.glob("*/log"), key=lambda folder: folder.stat().st_mtime):
            folder, serial = log_dir.parent.name, steps_seconds(log_dir)
            most_shards, in_maps = 0, 0.0
            for name, shards in maps_in(log_dir):
                serial -= max(*shards, sum(shards) / arguments.nj)
                count, seconds = replay(jobs, shards, growth_of(exp, folder, name, times))
                most_shards, in_maps = max(most_shards, count), in_maps + seconds
            rows.append([folder, most_shards, in_maps, times * max(0.0, serial)])
    header = ["folder", "most shards", "maps (s)", "own process, at most (s)"]
    print(Table("workers", f"{times:g} times the corpus on {workers} workers", header, rows).text())


if __name__ == "__main__":
    commands.run(main)
