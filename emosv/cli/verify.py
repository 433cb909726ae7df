"""Say whether each recording is of the named speaker."""

from argparse import ArgumentParser, Namespace

from emosv.cli.answers import open_recognizer, show
from emosv.cli.arguments import add_channel, add_costs, add_json, add_model, add_speakers, path


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add_speakers(parser)
    parser.add_argument("name")
    parser.add_argument("audio", type=path, nargs="+")
    add_json(parser)
    add_costs(parser)


def run(arguments: Namespace) -> int:
    answers = open_recognizer(arguments).verify_each(
        arguments.name, arguments.audio, channel=arguments.channel
    )
    return show(arguments, answers)
