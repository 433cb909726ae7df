#!/usr/bin/env python3
"""For run.sh: stamp the stage that has just ended, and exit with 0 if the next one must run.

The status is 3 if it is to be skipped.
"""

from emosv import commands
from emosv.pipeline.stages import close_stage, current_plan, open_stage


def main() -> int:
    parser = commands.Parser(__doc__)
    parser.add_argument("ended", help="a stage's name, or an empty word")
    parser.add_argument("next", help="a stage's name, or an empty word")
    arguments = parser.parse()
    if arguments.ended:
        close_stage(current_plan(), arguments.ended)
    return 0 if arguments.next and open_stage(current_plan(), arguments.next) else 3


if __name__ == "__main__":
    commands.run(main)
