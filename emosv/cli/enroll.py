"""Add neutral recordings to a speaker, new or known. If any is refused, none is added."""

from argparse import ArgumentParser, Namespace

from emosv.cli.arguments import add_channel, add_model, add_speakers, path
from emosv.deploy.recognizer import Recognizer


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add_speakers(parser)
    parser.add_argument("name")
    parser.add_argument("audio", type=path, nargs="+")


def run(arguments: Namespace) -> None:
    recognizer = Recognizer(arguments.model, arguments.speakers, plugins=arguments.plugin)
    count = recognizer.enroll(arguments.name, arguments.audio, channel=arguments.channel)
    print(f"{arguments.name} is enrolled with {count} recording(s)")
