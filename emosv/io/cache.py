"""Embeddings on disk, one small file each, so that any number of jobs can share them unlocked."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from emosv import __version__
from emosv.io.files import replacing
from emosv.types import Array


def cache_folder() -> Path:
    return Path(os.environ.get("EMOSV_CACHE") or platformdirs.user_cache_dir("emosv"))


def cached(embed: Callable[[Array, int], Array], encoder: str) -> Callable[[Array, int], Array]:
    """Cache `embed` by the encoder's identity and the samples.

    A cache that fails only costs time.
    """
    folder = cache_folder() / "embeddings" / f"{encoder[:16]}-{__version__}"

    def embed_once(samples: Array, rate: int) -> Array:
        key = hashlib.sha256(f"{rate} {samples.dtype}".encode() + samples.tobytes()).hexdigest()
        path = folder / key[:2] / f"{key[2:40]}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        embedding = embed(samples, rate)
        with suppress(OSError), replacing(path, mode=0o600) as file:
            np.save(file, embedding)
        return embedding

    return embed_once
