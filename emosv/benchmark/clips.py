"""Utterances' samples, a small batch at a time, so that memory does not grow with a corpus."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain, groupby

from emosv.benchmark.channels import RATE
from emosv.benchmark.conditions import Condition
from emosv.corpus.signals import by_recording
from emosv.deploy.model import progress
from emosv.io.audio import open_audio, resample
from emosv.io.data import Utterance
from emosv.threads import cores, in_threads
from emosv.types import Array

BATCH = 8


def read_clips(batch: Sequence[Utterance], rate: int) -> Iterator[Array]:
    for (audio, channel), group in groupby(batch, lambda u: (u.audio, u.channel)):
        with open_audio(audio, channel) as recording:
            yield from (recording.read(rate, *utterance.span) for utterance in group)


def clips_by_rate(
    batch: Sequence[Utterance], condition: Condition | None, rates: Iterable[int]
) -> dict[int, list[Array]]:
    """A channel runs once, at 16 kHz. Clean audio is read at each rate, as the recipe reads it."""
    if not (condition and condition.channel):
        return {rate: list(read_clips(batch, rate)) for rate in rates}
    clean = zip(read_clips(batch, RATE), batch, strict=True)
    degraded = [condition.degrade(signal, utterance.id) for signal, utterance in clean]
    return {rate: [resample(signal, RATE, rate) for signal in degraded] for rate in rates}


def map_batches[Result](
    work: Callable[[Sequence[Utterance]], Iterable[Result]],
    utterances: Iterable[Utterance],
    title: str,
) -> dict[str, Result]:
    """Return each utterance's result by its id, from threads.

    The batches follow from the data alone.
    """
    ordered = list(chain.from_iterable(by_recording(list({u.id: u for u in utterances}.values()))))
    batches = batched(ordered, BATCH, strict=False)
    results = chain.from_iterable(in_threads(lambda batch: list(work(batch)), batches, cores()))
    return dict(zip((u.id for u in ordered), progress(results, title, len(ordered)), strict=True))
