"""Modelling methods: arrays in, arrays out. To add one, write its module and list it here."""

from ..core.errors import SdmError
from .auto import AUTO
from .base import Method
from .densities import PLUG_AND_PLAY
from .gam import GAM
from .learners.boosting import BOOSTED_TREES
from .learners.forest import RANDOM_FOREST
from .learners.network import NEURAL_NETWORK
from .lobag import LOBAG
from .mahalanobis import MAHALANOBIS
from .maxent import MAXENT
from .rangebagging import RANGE_BAGGING
from .ulsif import ULSIF

_LISTED = (
    AUTO,
    MAXENT,
    GAM,
    PLUG_AND_PLAY,
    ULSIF,
    LOBAG,
    RANGE_BAGGING,
    MAHALANOBIS,
    RANDOM_FOREST,
    BOOSTED_TREES,
    NEURAL_NETWORK,
)

METHODS: dict[str, Method] = {method.id: method for method in _LISTED}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SdmError(f"There is no method '{name}'; the methods are: {', '.join(METHODS)}.")
    return METHODS[name]
