"""The shape that every stream has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from emosv.options import Config
from emosv.registry import Registered
from emosv.types import Array


class Waveform(NamedTuple):
    samples: Array
    rate: int


Extract = Callable[[Iterable[Any]], Array]


@dataclass(frozen=True)
class Stream(Registered, family="stream"):
    """One vector for each utterance. A frozen dataclass of arrays, so that it can be stored."""

    # An utterance is given as its feature frames (frames, dimension), or as a `Waveform`.
    reads: ClassVar[Literal["frames", "signal", "nothing"]] = "frames"
    # If not, no back end sees it, and it serves the quality measures.
    scored: ClassVar[bool] = True
    # Whether each back end in `systems` is also run on it alone, as <stream>_<back end>.
    standalone: ClassVar[bool] = True
    pretrained: ClassVar[bool] = False  # on other corpora than the recipe's
    # Kinds of augmentation that neither it nor its standalone back ends are trained on.
    untrained_for: ClassVar[tuple[str, ...]] = ()
    training_utterances: ClassVar[int] = 5000  # `train` is given a random sample of so many

    @classmethod
    def is_on(cls, config: Config) -> bool:
        """A setting of its own may turn a listed stream off."""
        return True

    @classmethod
    def train(cls, utterances: Iterable[Any], config: Config) -> Self:
        """A stream that rests on another model, such as the UBM, is made from that instead."""
        return cls()

    def extract(self, utterances: Iterable[Any]) -> Array:
        """(utterances, dimension). A row depends on its own utterance alone."""
        raise NotImplementedError(f"the stream {self.name} needs a method `extract`")

    def open(self, threads: int = 1) -> Extract:
        """`extract`, with anything that is slow to start kept ready between calls."""
        return self.extract

    def open_cached(self, threads: int = 1) -> Extract:
        """`open` for a corpus, whose vectors a slow stream may keep on disk for later runs."""
        return self.open(threads)
