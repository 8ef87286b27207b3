"""Everything that a model's report shows, worked out."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import Ledger
from ..core.samples import Samples
from ..core.sources import RasterSource
from ..evaluation.aicc import model_aicc
from ..evaluation.curves import Curve, response_curves
from ..evaluation.importance import Importance, model_importance
from ..evaluation.performance import Evaluation, evaluate_samples
from ..model.file import fingerprint
from ..model.model import Model
from ..model.verdict import Verdict
from .atlas import Atlas, background_atlas, raster_atlas
from .overview import MapSummary, Ranges


@dataclass(frozen=True, eq=False)
class Review:
    model: Model
    samples: Samples
    fingerprint: str
    ledger: Ledger  # the model's, and what this run has added
    evaluation: Evaluation
    aicc: float
    curves: Sequence[Curve]  # from the most important predictor
    importance: Importance
    atlas: Atlas | None
    ranges: Ranges | None
    thresholds: Mapping[str, float]  # those of the ranges, as suitabilities
    shows_records: bool
    verdict: Verdict


def review(
    model: Model,
    feedback: Feedback,
    summary: MapSummary | None = None,
    bias: tuple[RasterSource, ...] = (),
    show_records: bool = False,
) -> Review:
    """`summary` watches the model's projection on rasters, and `bias` is drawn beside it."""
    samples, scaling = model.require_samples("a report"), model.estimator.scaling
    thresholds = model.range_thresholds(feedback.quiet())
    if bias and samples.bias is None:
        raise SdmError("The model was fitted without a sampling bias, so its report shows none; leave BIAS empty.")
    atlas: Atlas | None
    ranges: Ranges | None
    if summary is None:
        atlas, ranges = background_atlas(model)
    else:
        atlas, ranges = raster_atlas(summary, bias, feedback.part(0, 0.3))
        scaling, thresholds = summary.projection.prior.tags(model, "suitability").scaling, summary.thresholds
    if atlas and not show_records:
        atlas = replace(atlas, records=None)
    evaluation = evaluate_samples(model, feedback.part(0.3, 0.5))
    importance = model_importance(model, model.seed, feedback.part(0.5, 0.7))
    curves = response_curves(model, feedback.part(0.7, 1), folds_alone=False)
    curves.sort(key=lambda curve: -importance.mean[model.names.index(curve.variable.name)])
    levels = {rule: float(scaling.apply(np.array(score))) for rule, score in thresholds.items()}
    ledger = model.ledger.with_messages(feedback)
    return Review(
        model,
        samples,
        fingerprint(model),
        ledger,
        evaluation,
        model_aicc(model),
        curves,
        importance,
        atlas,
        ranges,
        levels,
        show_records,
        model.verdict,
    )


def library_versions() -> dict[str, str]:
    """Of those that this run has used."""
    names = {"osgeo": "GDAL", "numpy": "NumPy", "scipy": "SciPy", "sklearn": "scikit-learn"}
    loaded = {name: sys.modules[module].__version__ for module, name in names.items() if sys.modules.get(module)}
    return {"Python": platform.python_version(), **loaded}
