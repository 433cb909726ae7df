"""Use an encoder or a packed model, evaluate scores, or lay out a recipe to train a model."""

import argparse
import importlib

from emosv import __version__, commands

# Each command's module and summary. The module has add_arguments(parser) and run(arguments), and
# is imported only when its command is chosen.
COMMANDS = {
    "compare": ("emosv.cli.compare", "score two recordings against each other"),
    "enroll": ("emosv.cli.enroll", "add neutral recordings to a speaker, new or known"),
    "verify": ("emosv.cli.verify", "say whether each recording is of the named speaker"),
    "identify": ("emosv.cli.identify", "say which enrolled speaker, if any, each recording is of"),
    "list": ("emosv.cli.list_speakers", "list the enrolled speakers"),
    "remove": ("emosv.cli.remove", "forget a speaker"),
    "embed": ("emosv.cli.embed", "write a vector for each recording"),
    "score": ("emosv.cli.score", "score a list of pairs of recordings"),
    "calibrate": ("emosv.cli.calibrate", "calibrate an encoder or a model on labelled recordings"),
    "evaluate": ("emosv.cli.evaluate", "make the report from any toolkit's score files"),
    "benchmark": ("emosv.cli.benchmark", "set models side by side on corpora, and in channels"),
    "prune": ("emosv.cli.prune", "delete the earlier models that a model's folder keeps"),
    "new": ("emosv.cli.new", "lay out a working recipe in a new folder"),
}
OUT_OF_MEMORY = "Cut long recordings into shorter ones, or give fewer at a time"


def _run() -> int | None:
    listing = "".join(f"\n  {name:10}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = commands.Parser(f"{__doc__}\n\ncommands:{listing}", prog="emosv")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    words = parser.add_argument("words", nargs=argparse.REMAINDER, help="see COMMAND --help")
    words.required = False
    chosen = parser.parse()

    module = importlib.import_module(COMMANDS[chosen.command][0])
    parser = commands.Parser(module.__doc__, prog=f"emosv {chosen.command}")
    module.add_arguments(parser)
    # When argparse mixes options and files, it forgets that `--` ends the options.
    return module.run(parser.parse(chosen.words, intermixed="--" not in chosen.words))


def main() -> None:
    commands.run(_run, OUT_OF_MEMORY)
