"""Score two recordings against each other. A is the enrolment, and B the test."""

import json
from argparse import ArgumentParser, Namespace

from emosv.cli.answers import as_fields, as_text
from emosv.cli.arguments import COSTS, add_channel, add_decision, add_json, add_model, path
from emosv.deploy.answers import DecisionRule, answer_of
from emosv.deploy.extraction import source_of
from emosv.deploy.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_channel(parser)
    parser.add_argument("a", type=path, metavar="A")
    parser.add_argument("b", type=path, metavar="B")
    add_json(parser)
    add_decision(parser)


def run(arguments: Namespace) -> None:
    model, files = Model(arguments.model, plugins=arguments.plugin), (arguments.a, arguments.b)
    rule = DecisionRule.of(model, arguments.threshold, {n: getattr(arguments, n) for n in COSTS})
    enrolment, test = (model.extractor.one(source_of(f, channel=arguments.channel)) for f in files)
    scores = model.compare(model.enroll([enrolment.for_enrolment()]), test)
    answer = answer_of(model, scores, (0, 0), None, rule.threshold)
    if arguments.json:
        fields = {name: value for name, value in as_fields(answer).items() if name != "speaker"}
        print(json.dumps({"enrolment": str(arguments.a), "test": str(arguments.b)} | fields))
    else:
        print(as_text(answer))
