"""How work is cut into pieces for jobs and threads."""

import math
from collections.abc import Sequence


def shards[Item](items: Sequence[Item], size: float) -> list[Sequence[Item]]:
    """Return even runs of at most `size` items. They do not depend on --nj, so no result does."""
    count = math.ceil(len(items) / size)
    count = min(len(items), count + count % 2 if count > 1 else count)  # most CPUs come in pairs
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
