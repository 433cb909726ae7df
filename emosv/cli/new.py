"""Lay out a working recipe in a new folder."""

from argparse import ArgumentParser, Namespace

from emosv.cli.arguments import path
from emosv.config.recipe_files import lay_out


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dir", type=path)


def run(arguments: Namespace) -> None:
    lay_out(arguments.dir)
    print(f"{arguments.dir / 'run.sh'} runs the demo, and its --help lists the options")
