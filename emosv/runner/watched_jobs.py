"""Jobs that bring back, with each result, the names of the settings that the worker read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from emosv.parallel.jobs import Jobs
from emosv.runner.watch import settings_read


def _with_settings_read[Item, Result](
    work: Callable[[int, Item], Result], job: int, item: Item
) -> tuple[Result, set[str]]:
    return work(job, item), set(settings_read)


class WatchedJobs(Jobs):
    def map[Item, Result](
        self, name: str, work: Callable[[int, Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        for result, names in super().map(name, partial(_with_settings_read, work), items):
            settings_read.update(names)
            yield result
