"""EM that picks up at its last finished iteration after an interruption."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from emosv.io.arrays import load_model, save_model
from emosv.pipeline.step import log

Model = TypeVar("Model")


def iterate(
    folder: Path,
    key: str,
    kind: type[Model],
    start: Callable[[], Model],
    improve: Callable[[Model, Path, int], Model],
    iterations: int,
) -> Model:
    """Call improve(model, its file, iteration) in turn. `key` fingerprints inputs and settings."""

    def path(done: int) -> Path:
        return folder / f"checkpoint.{key}.{done}.npz"

    done = max((count for count in range(iterations + 1) if path(count).exists()), default=None)
    if done is None:
        done, model = 0, start()
        save_model(path(done), model)
    else:
        log.warning("resuming after iteration %d", done)
        model = load_model(path(done), kind)
    for iteration in range(done + 1, iterations + 1):
        model = improve(model, path(iteration - 1), iteration)
        save_model(path(iteration), model)
        path(iteration - 1).unlink()
    for leftover in folder.glob("checkpoint.*.*.npz"):
        leftover.unlink()
    return model
