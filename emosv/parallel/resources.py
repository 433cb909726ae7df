"""How many jobs fit on this machine, and whether a setting fits at all."""

import os
from pathlib import Path

from emosv.errors import EmosvError
from emosv.options import Config
from emosv.parallel.command import Command

INTERPRETER_BYTES = 200 * 2**20
EXTRACTOR_BATCH = 256  # utterances


def machine_bytes() -> int:
    """Physical memory, or the container's share of it."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(physical, int(text)) if text.isdecimal() else physical


def jobs_that_fit(job_bytes: int) -> int:
    return max(1, int(0.8 * machine_bytes()) // (job_bytes + INTERPRETER_BYTES))


def extractor_bytes(config: Config) -> int:
    """Peak memory of one job of T-matrix training: packed R x R matrices, and copies of T."""
    components, rank = config.ubm.components, config.extractor.rank
    packed, supervector = rank * (rank + 1) // 2, components * (config.features.dimension + 1)
    return 4 * (
        2 * (components + EXTRACTOR_BATCH) * packed + 4 * supervector * (rank + EXTRACTOR_BATCH)
    )


def require_memory(config: Config, command: Command) -> None:
    needed = extractor_bytes(config) + INTERPRETER_BYTES
    granted = command.submission.memory if command.submission else None
    available = machine_bytes() if command.is_local else granted
    if available and needed > available:
        raise EmosvError(
            f"{config.ubm.components} Gaussians at rank {config.extractor.rank} need about "
            f"{needed / 2**30:.1f} GB a job, and {available / 2**30:.1f} GB is available. Lower "
            "ubm.components or extractor.rank, or give cluster jobs more with --mem"
        )
