"""Range bagging (Drake 2015): convex hulls of random records in random predictors."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.feedback import Feedback
from ..core.linalg import matmul
from ..core.storing import stored
from .base import Method, TrainingData
from .columns import Standardiser, continuous_columns
from .settings import Setting, Settings
from .votes import VOTES, Vote

DRAWS = 10  # before a flat hull gives way to its bounding box
FACETS_AT_ONCE = 32


@stored("hull")
@dataclass(frozen=True)
class Hull:
    """A convex hull in a few predictors: a site is inside where normals @ site ≤ limits."""

    columns: Array
    normals: Array  # (facets, d)
    limits: Array


@stored("range-bagging")
@dataclass(frozen=True)
class RangeBaggingFit(Vote):
    voters: tuple[Hull, ...]

    def count(self, rows: Array) -> Array:
        votes = np.zeros(rows.shape[1], np.int16)
        for hull in self.voters:
            sites, inside = rows[hull.columns], np.ones(len(votes), bool)
            normals, limits = hull.normals.astype(rows.dtype), hull.limits.astype(rows.dtype)[:, None]
            for start in range(0, len(limits), FACETS_AT_ONCE):
                part = slice(start, start + FACETS_AT_ONCE)
                inside &= (matmul(normals[part], sites) <= limits[part]).all(axis=0)
            votes += inside
        return votes


def _facets(points: Array) -> tuple[Array, Array] | None:
    """Return the (facets, d) normals and (facets,) limits of the convex hull of (n, d) points.

    None if the hull is flat.
    """
    from scipy.spatial import ConvexHull, QhullError

    if points.shape[1] == 1:
        return _box(points) if np.ptp(points) > 0 else None
    try:
        equations = np.unique(ConvexHull(points).equations, axis=0)
    except QhullError:
        return None
    return equations[:, :-1], -equations[:, -1]


def _box(points: Array) -> tuple[Array, Array]:
    axes = np.eye(points.shape[1])
    return np.vstack([axes, -axes]), np.append(points.max(axis=0), -points.min(axis=0))


def _fit(training: TrainingData, settings: Settings, feedback: Feedback) -> RangeBaggingFit:
    rng = np.random.default_rng(training.seed)
    standardiser = Standardiser.of(
        training.presences, continuous_columns(training.variables, "Range bagging", feedback)
    )
    records = standardiser(training.presences)
    m, q = records.shape
    dimensions, size = min(settings["DIMENSIONS"], q), math.ceil(settings["RECORD_SHARE"] * m - 1e-9)
    if dimensions < settings["DIMENSIONS"]:
        feedback.chosen["DIMENSIONS"] = q
        feedback.note(f"DIMENSIONS is reduced to {q}, the number of continuous predictors.")
    # The boundary is inside, also after rounding to float32.
    slack = 1e-6 * (1 + np.abs(training.presences[:, standardiser.columns]).max(axis=0) / standardiser.sd)
    hulls, boxes = [], 0
    for _ in range(settings["VOTES"]):
        feedback.check()
        # Not drawn again with the records, or a predictor that has one value at all of them would set no limit.
        columns = rng.choice(q, dimensions, replace=False)
        for _ in range(DRAWS):
            points = records[np.ix_(rng.choice(m, size, replace=False), columns)]
            if facets := _facets(points):
                break
        boxes += facets is None and bool(np.ptp(records[:, columns], axis=0).all())  # else no setting would help
        normals, limits = facets or _box(points)
        hulls.append(Hull(columns, normals, limits + np.abs(normals) @ slack[columns]))
    if boxes:
        feedback.warn(
            f"The records are too few or too alike for {boxes} of the {len(hulls)} hulls, so their bounding boxes "
            "vote instead. Lower DIMENSIONS, or raise RECORD_SHARE."
        )
    return RangeBaggingFit(standardiser, tuple(hulls))


RANGE_BAGGING = Method(
    id="rangebagging",
    label="Range bagging",
    help="Draws many outlines of the niche, each round some of the records in a few of the predictors. A cell's "
    "suitability is the share of outlines that hold it. It needs no background, and as it follows the limits of the "
    "records rather than their density, uneven collecting affects it little. Continuous predictors only.",
    citation="Drake (2015) Journal of the Royal Society Interface 12: 20150086",
    transform="share",
    fit=_fit,
    settings=(
        VOTES,
        Setting(
            "DIMENSIONS",
            "Predictors in each outline",
            "More make a tighter niche, and need more records.",
            int,
            2,
            minimum=1,
            maximum=4,
            grid=(1, 2, 3),
        ),
        Setting(
            "RECORD_SHARE",
            "Share of records in each outline",
            "Smaller shares grade suitability more finely towards the middle of the niche, and resist errors better.",
            float,
            0.5,
            minimum=0.001,
            maximum=1,
            grid=(0.05, 0.1, 0.25, 0.5, 0.75),
        ),
    ),
    presence_only=True,
    tags=("convex hull", "envelope", "presence-only"),
)
