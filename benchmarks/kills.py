#!/usr/bin/env python3
"""Kill the demo run at seeded random moments, rerun it, and compare with an unbroken run."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from common import RECIPE, path, timed_recipe

from emosv import commands


def outputs(exp: Path) -> dict[str, bytes]:
    files = [*exp.glob("scores/*/scores"), exp / "results.json", exp / "model/model.json"]
    return {str(file.relative_to(exp)): file.read_bytes() for file in files}


def main() -> int:
    parser = commands.Parser(__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("work_dir", type=path)
    arguments = parser.parse()
    work, rng, differing = arguments.work_dir / "kills", random.Random(0), 0
    options = ["--data", str(work / "data"), "--exp", str(work / "exp")]
    shutil.rmtree(work, ignore_errors=True)
    timed_recipe(*options, "--stop-stage", 0)
    seconds, expected = timed_recipe(*options).seconds, outputs(work / "exp")
    print(f"unbroken: {seconds:.1f} s; nothing changed: {timed_recipe(*options).seconds:.1f} s")
    for _ in range(arguments.kills):
        shutil.rmtree(work)
        command, moment = [str(RECIPE / "run.sh"), *options], rng.uniform(0, seconds)
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as run:
            with suppress(subprocess.TimeoutExpired):
                run.wait(moment)
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            stages = [
                line for line in run.communicate()[0].splitlines() if line.startswith("stage")
            ]
        timed_recipe(*options)
        differing += not (same := outputs(work / "exp") == expected)
        print(
            f"killed at {moment:.1f} s, in {stages[-1:]}: {'same' if same else 'DIFFERENT'}",
            flush=True,
        )
    print(f"{arguments.kills - differing} of {arguments.kills} gave the unbroken run's files")
    return int(differing > 0)


if __name__ == "__main__":
    commands.run(main)
