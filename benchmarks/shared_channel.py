#!/usr/bin/env python3
"""What a packed model accepts when both sides share a channel, with its guard and without.

The speakers and channels are those of conditions.py, and every speaker meets every test. A test is
touched if the guard changes the llr of its true claim.
CORPORA holds cremad/, banglaser/, emodb/, librispeech/ and noises/. Prints two Markdown tables.
"""

from collections.abc import Iterator
from dataclasses import replace

import channels
import numpy as np
from accuracy import Extracted, extract
from common import path
from conditions import CLEAN, FURTHER, SHARED, Benchmark, Condition

from emosv import Model, commands
from emosv.io.data import by_speaker

OTHER_CORPORA = "BanglaSER", "EmoDB", "LibriSpeech"
THEIR_CHANNELS = "8 kHz µ-law", "Opus 8 kbit/s", "engine 10 dB", "rain 15 dB", "one room"
CLEAN_TESTS, DEGRADED_TESTS = 2500, 400  # of a condition, at most


def _few(condition: Condition, speakers: int, recordings: int) -> Condition:
    """That many speakers, and for each that many recordings on either side."""
    enrolled, tested = by_speaker(condition.enroll), by_speaker(condition.tests)
    kept = [name for name in enrolled if name in tested][:speakers]
    return Condition(
        [u for name in kept for u in enrolled[name][:recordings]],
        [u for name in kept for u in tested[name][:: 1 + len(tested[name]) // 4][:recordings]],
    )


def _thinned(condition: Condition, tests: int) -> Condition:
    return replace(condition, tests=condition.tests[:: 1 + len(condition.tests) // tests])


def shared(benchmark: Benchmark, every: dict[str, Condition]) -> Iterator[tuple[str, Condition]]:
    yield from ((n, own) for n, own in every.items() if n.startswith((SHARED, FURTHER)))
    chosen = channels.shared_channels(benchmark.corpora / "noises", int(not benchmark.development))
    for corpus in OTHER_CORPORA:
        clean = _few(every[corpus], speakers=10, recordings=3)
        for name in THEIR_CHANNELS:
            sides = (benchmark.through(name, chosen[name], part) for part in vars(clean).values())
            yield f"{corpus}: {name}", Condition(*sides)


def unshared(every: dict[str, Condition]) -> Iterator[tuple[str, Condition]]:
    yield from ((name, _thinned(every[name], CLEAN_TESTS)) for name in (CLEAN, *OTHER_CORPORA))
    for name in (name for name in every if name.startswith("test: ")):
        yield name, _thinned(every[name], DEGRADED_TESTS)


def print_row(model: Model, name: str, data: Extracted) -> None:
    final, is_target = model.packed.parameters.final, data.is_target[:, data.usable]
    bare = final.score(final.enroll(data.speakers), data.tests).values
    guarded = model.score_matrix(data.speakers, data.tests)
    threshold = model.packed.manifest.decision.threshold
    shares = [
        *(np.mean(llrs[~is_target] > threshold) for llrs in (bare, guarded)),
        *(np.mean(llrs[is_target] > threshold) for llrs in (bare, guarded)),
        np.mean(np.abs(guarded - bare)[is_target] > 1e-3),
        data.refused,
    ]
    print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |", flush=True)


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("--development", action="store_true", help="the speakers to choose on")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose names hold this")
    parser.add_argument("model", type=path)
    parser.add_argument("corpora", type=path)
    parser.add_argument("work", type=path, help="keeps the altered audio for later runs")
    arguments = parser.parse()
    model = Model(arguments.model)
    benchmark = Benchmark(arguments.corpora, arguments.work, arguments.development)
    every = dict(benchmark.conditions())

    for title, rows in (("shared", shared(benchmark, every)), ("not shared", unshared(every))):
        print(
            f"\n| {title} (%) | impostors accepted: no guard | guard "
            "| true claims accepted: no guard | guard | touched | files refused |"
            "\n|---|" + "---:|" * 6
        )
        chosen = {name: condition for name, condition in rows if arguments.only in name}
        for name, data in extract(model, chosen).items():
            print_row(model, name, data)


if __name__ == "__main__":
    commands.run(main)
