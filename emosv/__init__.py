"""Speaker verification and identification that enrols on neutral speech and tests on emotional."""

from typing import TYPE_CHECKING, Any

from emosv.errors import EmosvError, UnusableAudio

if TYPE_CHECKING:
    from emosv.deploy.answers import Answer
    from emosv.deploy.model import Model
    from emosv.deploy.recognizer import Recognizer

__version__ = "0.6.0"
__all__ = ["Answer", "EmosvError", "Model", "Recognizer", "UnusableAudio"]


def __getattr__(name: str) -> Any:
    """Import the recognizer on first use; run.sh's bookkeeping should not wait for scipy."""
    if name not in ("Answer", "Model", "Recognizer"):
        raise AttributeError(f"module 'emosv' has no attribute '{name}'")
    from emosv.deploy import recognizer

    return getattr(recognizer, name)
