"""EM that picks up at its last finished iteration after an interruption."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from emosv.io.arrays import load_model, save_model
from emosv.pipeline.step import log


@dataclass(frozen=True)
class Resumable[Model]:
    """A `Loop` for emosv.models.training. `key` fingerprints the inputs and the settings."""

    folder: Path
    key: str
    kind: type[Model]

    def _path(self, done: int) -> Path:
        return self.folder / f"checkpoint.{self.key}.{done}.npz"

    def __call__(
        self, start: Callable[[], Model], improve: Callable[[Model, int], Model], iterations: int
    ) -> Model:
        done = max((n for n in range(iterations + 1) if self._path(n).exists()), default=None)
        if done is None:
            done, model = 0, start()
            save_model(self._path(done), model)
        else:
            log.warning("resuming after iteration %d", done)
            model = load_model(self._path(done), self.kind)
        for iteration in range(done + 1, iterations + 1):
            model = improve(model, iteration)
            save_model(self._path(iteration), model)
            self._path(iteration - 1).unlink()
        for leftover in self.folder.glob("checkpoint.*.*.npz"):
            leftover.unlink()
        return model
