#!/usr/bin/env python3
"""For run.sh: run a script, unless its stamp shows that its output is current.

Each argument with a slash is an input, but for the last one, which is the output folder.
"""

import argparse

from emosv import commands
from emosv.runner.plan import Plan
from emosv.runner.stages import Stage


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--keep", action="store_true", help="delete nothing of an earlier run's")
    parser.add_argument(
        "--prepare", action="store_true", help="it makes a data folder, which may be edited by hand"
    )
    parser.add_argument(
        "--also", action="append", default=[], metavar="FILE", help="an output outside the folder"
    )
    parser.add_argument("--restore", action="store_true", help="make its discarded files again")
    parser.add_argument("--number", type=int, required=True, help="of the stage")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="SCRIPT [INPUT...] OUTPUT")
    arguments = parser.parse()
    if len(arguments.command) < 2:
        parser.error("a stage needs a script and an output folder")
    stage = Stage(
        Plan.current(),
        arguments.number,
        arguments.command,
        arguments.keep,
        arguments.prepare,
        arguments.also,
    )
    if arguments.restore:
        stage.restore()
    else:
        stage.run_if_needed()


if __name__ == "__main__":
    commands.run(main)
