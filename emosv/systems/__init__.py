"""Back ends, which score one stream's vectors, and GMM-UBM, which scores the frames.

Importing a system's module enters it in `System.registry`.
"""

from emosv.systems import aasr, cosine, gmm_ubm, plda, src  # noqa: F401
from emosv.systems.base import BackEnd, System
from emosv.systems.data import Recordings, TrainingSet

__all__ = ["BackEnd", "Recordings", "System", "TrainingSet"]
