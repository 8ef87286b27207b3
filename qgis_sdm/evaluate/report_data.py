"""Everything that a model's report shows, worked out."""

from __future__ import annotations

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.feedback import Feedback
from ..core.ledger import Ledger
from ..core.samples import Samples
from ..core.sources import RasterSource
from ..geo.borders import border_lines
from ..model.file import fingerprint
from ..model.model import Model
from ..model.verdict import Verdict
from .aicc import model_aicc
from .curves import Curve, response_curves
from .importance import Importance, model_importance
from .performance import DetailedScores, evaluate_samples
from .preview.maps import MapFrame, ModelMaps, background_maps, place_maps, raster_maps
from .preview.summary import AreaCurve, MapSummary
from .survey_gain import SurveyGain, survey_gain


@dataclass(frozen=True, eq=False)
class ReportData:
    model: Model
    samples: Samples
    fingerprint: str
    ledger: Ledger  # the model's, and what this run has added
    evaluation: DetailedScores
    aicc: float
    curves: Sequence[Curve]  # from the most important predictor
    importance: Importance
    maps: ModelMaps | None
    ranges: AreaCurve | None
    thresholds: Mapping[str, float]  # those of the ranges, as suitabilities
    shows_records: bool
    verdict: Verdict
    evidence: SurveyGain
    place: Mapping[str, Array]  # on the maps' frame, by what it was learnt from


def report_data(
    model: Model,
    feedback: Feedback,
    summary: MapSummary | None = None,
    bias: tuple[RasterSource, ...] = (),
    show_records: bool = False,
) -> ReportData:
    """`summary` watches the model's projection on rasters, and `bias` is drawn beside it."""
    samples, scaling = model.require_samples("a report"), model.estimator.scaling
    thresholds = model.range_thresholds(feedback.quiet())
    if bias and samples.bias is None:
        raise SdmError("The model was fitted without a sampling bias, so its report shows none; leave BIAS empty.")
    maps: ModelMaps | None
    ranges: AreaCurve | None
    if summary is None:
        maps, ranges = background_maps(model)
    else:
        maps, ranges = raster_maps(summary, bias, feedback.part(0, 0.3))
        scaling, thresholds = summary.projection.prior.tags(model, "suitability").scaling, summary.thresholds
    if maps:
        frame = MapFrame(maps.frame.grid, border_lines(maps.frame.grid))
        maps = replace(maps, frame=frame, records=maps.records if show_records else None)
    evaluation = evaluate_samples(model, feedback.part(0.3, 0.5))
    importance = model_importance(model, model.seed, feedback.part(0.5, 0.7))
    curves = response_curves(model, feedback.part(0.7, 1), folds_alone=False)
    curves.sort(key=lambda curve: -importance.mean[model.names.index(curve.variable.name)])
    levels = {rule: float(scaling.apply(np.array(score))) for rule, score in thresholds.items()}
    ledger = model.ledger.with_messages(feedback)
    return ReportData(
        model,
        samples,
        fingerprint(model),
        ledger,
        evaluation,
        model_aicc(model),
        curves,
        importance,
        maps,
        ranges,
        levels,
        show_records,
        model.verdict,
        survey_gain(model, feedback.part(1, 1)),
        place_maps(model.estimator, maps, show_records) if maps else {},
    )


def library_versions() -> dict[str, str]:
    """The versions of the libraries that this run has used."""
    names = {"osgeo": "GDAL", "numpy": "NumPy", "scipy": "SciPy", "sklearn": "scikit-learn"}
    loaded = {name: sys.modules[module].__version__ for module, name in names.items() if sys.modules.get(module)}
    return {"Python": platform.python_version(), **loaded}
