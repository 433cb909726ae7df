"""Forget a speaker and their recordings."""

from argparse import ArgumentParser, Namespace

from emosv.cli.arguments import add_speakers, add_unused_model
from emosv.formats.speakers import SpeakerFile, speaker_name


def add_arguments(parser: ArgumentParser) -> None:
    add_speakers(parser)
    parser.add_argument("name")
    add_unused_model(parser)


def run(arguments: Namespace) -> None:
    SpeakerFile(arguments.speakers).remove(speaker_name(arguments.name))
    print(f"{arguments.name} is removed")
