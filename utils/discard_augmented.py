#!/usr/bin/env python3
"""For run.sh: delete the arks in the steps' augmented/ folders, if together they are large.

The stamps remember them, and a later stage that needs them has them made again, bit for bit.
"""

from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from emosv import commands
from emosv.runner.stamps import stamps_in, write_stamp


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--over", type=float, default=250, metavar="MB", help="default: 250")
    parser.add_argument("folder", type=Path, nargs="+", help="a step's output")
    arguments = parser.parse()
    stamps = {path: s for folder in arguments.folder for path, s in stamps_in(folder).items()}
    arks = {
        path: [name for name in stamp.made if fnmatch(name, "augmented/*.ark")]
        for path, stamp in stamps.items()
        if not stamp.unfinished
    }
    if sum(stamps[p].made[name][0] for p in arks for name in arks[p]) <= 1e6 * arguments.over:
        return
    freed = 0
    for path, names in arks.items():
        write_stamp(path, replace(stamps[path], discarded=names))
        for name in (name for name in names if (path.parent / name).exists()):
            (path.parent / name).unlink()
            freed += stamps[path].made[name][0]
    if freed:
        print(f"  deleted {freed / 1e6:.0f} MB of augmented data; --keep-augmented keeps it")


if __name__ == "__main__":
    commands.run(main)
