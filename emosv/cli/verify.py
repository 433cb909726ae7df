"""Say whether each recording is of the named speaker."""

from argparse import ArgumentParser, Namespace

from emosv.cli.answers import open_recognizer, show
from emosv.cli.arguments import add_channel, add_decision, add_json, add_model, add_speakers, path


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    add_speakers(parser)
    parser.add_argument("name")
    parser.add_argument("audio", type=path, nargs="+")
    parser.add_argument("--pool", action="store_true", help="they are one caller's: answer once")
    add_json(parser)
    add_decision(parser)


def run(arguments: Namespace) -> int:
    recognizer, name, files = open_recognizer(arguments), arguments.name, arguments.audio
    if arguments.pool:
        answer = recognizer.verify(name, files, channel=arguments.channel)
        return show([" + ".join(map(str, files))], [answer], arguments.json)
    answers = recognizer.verify_each(name, files, channel=arguments.channel)
    return show(files, answers, arguments.json)
