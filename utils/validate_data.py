#!/usr/bin/env python3
"""Check a data folder, or a folder of train/, enroll/, test/ and trials, and say what it holds."""

from pathlib import Path

from emosv import commands
from emosv.corpus.parts import describe, read_parts
from emosv.io.data import read_data


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("data_dir", type=Path)
    folder = parser.parse().data_dir
    if not (folder / "test").is_dir():
        print(f"{folder}: {describe(read_data(folder, check_audio=True))}")
        return
    parts, trials = read_parts(folder)
    print("\n".join(f"{name}: {describe(part)}" for name, part in parts.items() if part))
    print(f"trials: {len(trials.test)}, of which {trials.is_target.sum()} are targets")


if __name__ == "__main__":
    commands.run(main)
