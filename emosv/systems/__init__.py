"""The systems that work on vectors, by the stage that trains them."""

from emosv.systems.aasr import Aasr
from emosv.systems.base import System
from emosv.systems.cosine import Cosine, Eap, LdaWccn
from emosv.systems.plda import AasrPlda, MixturePlda, PldaSystem
from emosv.systems.src import Src

BACK_ENDS: dict[str, type[System]] = {
    "cosine": Cosine,
    "lda_wccn": LdaWccn,
    "eap": Eap,
    "plda": PldaSystem,
    "mixture_plda": MixturePlda,
}
WITH_DICTIONARIES: dict[str, type[System]] = {"src": Src, "aasr": Aasr, "aasr_plda": AasrPlda}
