"""What the surveys of many species teach each of them: records err alike, where a group was under-recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.threads import threaded
from .surveys import Shared, SurveyedSites, own_correction

LEAST_SPECIES = 5
_GAIN = 2.0  # each species' own correction is shrunk by about half, and their mean needs no such caution


def shared_correction(
    sites_of: Callable[[str], SurveyedSites], names: Sequence[str], seed: int, feedback: Feedback
) -> Shared | None:
    """Return the mean of these species' corrections to their records models, as the prior mean of every species'."""
    if len(names) < LEAST_SPECIES:
        return None

    def own(name: str, basis: Shared | None) -> Shared | None:
        with suppress(SdmError, ArithmeticError, ValueError):  # which the species' own task will report
            return own_correction(sites_of(name), basis, seed, feedback.quiet())
        return None

    if (first := next(filter(None, (own(name, None) for name in names)), None)) is None:
        return None
    start = replace(first, mean=np.zeros_like(first.mean))
    fits = threaded(lambda name: own(name, start), names, feedback)
    means = [fit.mean for fit in fits if fit and fit.basis is first.basis]
    if len(means) < LEAST_SPECIES:
        return None
    mean = _GAIN * np.sum(means, axis=0) / (len(means) + 2)
    mean[[0, first.basis.size_without_place]] = 0  # b and a are each species' own
    return replace(first, mean=mean, species=len(means))
