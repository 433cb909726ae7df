"""Running the recipe from a tool that makes several experiments."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from emosv.errors import EmosvError


def handed_on(arguments: argparse.Namespace) -> list[str]:
    """Return the options of `add_shared_options` as words for run.sh."""
    values = {name: vars(arguments)[name] for name in ("config", "nj", "cmd")}
    words = [f"--{name}={value}" for name, value in values.items() if value]
    return words + [f"--set={assignment}" for assignment in arguments.set]


def run_recipe(
    recipe: Path, exp: Path, last_stage: int, options: Sequence[str], shown: bool = False
) -> None:
    """Run the recipe on Kaldi data folders.

    What is `shown` goes to stderr, as stdout is for results.
    """
    words = ["--corpus=kaldi", f"--exp={exp}", f"--stop-stage={last_stage}", *options]
    output = sys.stderr if shown else subprocess.PIPE
    result = subprocess.run(
        ["bash", recipe / "run.sh", *words], stdout=output, stderr=output, text=True
    )
    if result.returncode:
        raise EmosvError(f"the run in {exp} failed\n{result.stderr or ''}".strip())
