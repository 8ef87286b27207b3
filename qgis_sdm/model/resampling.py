"""Out-of-fold scores: what the model would give each record if it had not seen it.

Any flexible method scores its own records too well. Thresholds and standard errors therefore come from fits that each
leave some records out. These folds are not those of VALIDATION: large blocks test extrapolation, which a map of the
study area does not need, and a map should not change with the way that it is scored.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, row_keys
from ..core.samples import Samples
from .folds import site_keys
from .scales import Scaling
from .thresholds import DEFAULT_RULE, MINIMUM, error_thresholds, presence_thresholds, range_threshold
from .training import Estimator
from .validation import FoldFit

_FOLDS, _FOLDS_FOR_FEW, _FEW_RECORDS = 5, 10, 25  # a fit to few records changes much with each one that it loses
_SQUARES_PER_RADIUS = 4
_RECORD_WEIGHT = 1.0  # of all the training records together, in background rows


def resampling_folds(samples: Samples, rows: Array, seed: int) -> Samples:
    """The samples with the `rows` dealt at random into folds, in small squares that keep clustered records together.

    The other rows keep their fold. Squares are halved until none holds much of a fold, down to single sites.
    """
    records = rows & samples.presence
    count = _FOLDS_FOR_FEW if records.sum() < _FEW_RECORDS else _FOLDS
    groups = np.unique(_groups(samples, records, records.sum() / (2 * count)), return_inverse=True)[1]
    rng = np.random.default_rng([seed, 5])
    order = rng.permutation(groups.max() + 1)
    held = np.bincount(groups, records)[order]
    by_records = (np.cumsum(held) - held / 2) * count // held.sum()
    used = np.unique(by_records[held > 0])
    fold = np.empty(len(order), np.int32)
    fold[order] = 1 + np.where(held > 0, used.searchsorted(by_records), np.arange(len(order)) % len(used))
    return replace(samples, fold=np.where(rows, fold[groups], samples.fold))


def _groups(samples: Samples, records: Array, most: float) -> Array:
    """(n,) keys of the largest squares that hold at most this many records each, or else of the sites."""
    if samples.xy is not None and (radius := np.sqrt(samples.xy[records].var(axis=0).sum())):
        for halvings in range(4):
            squares = row_keys(samples.xy // (radius / _SQUARES_PER_RADIUS / 2**halvings))
            if np.unique(squares[records], return_counts=True)[1].max() <= most:
                return squares
    return site_keys(samples)


def quantile_mapped(scores: Array, source: ScoreDistribution, target: ScoreDistribution) -> Array:
    """Each of one fit's (n,) scores, as the score of another fit that has the same quantile in the background.

    Fits to different rows differ in their scales, but a tenth of the study area is the same size in each.
    """
    if source.knots is None or target.knots is None:
        return scores - source.origin + target.origin
    return np.interp(np.interp(scores, source.knots, source.below, left=0), target.middle, target.knots)


class ScoreDistribution:
    """How a fit's scores are spread over the background, from its score at every sample and its training `rows`."""

    def __init__(self, samples: Samples, rows: Array, score: Array, scaling: Scaling) -> None:
        self.origin = scaling.log_normaliser - scaling.entropy
        self.knots: Array | None = None
        if samples.absences or samples.presence.all():  # probabilities and shares of votes can be compared as they are
            return
        # The records extend the scale above the best background row, which matters for a very rare species.
        records, others = np.flatnonzero(rows & samples.presence), np.flatnonzero(~samples.presence)
        weights = np.r_[np.full(len(records), _RECORD_WEIGHT / len(records)), samples.background_weights(others)]
        knots, position = np.unique(score[np.r_[records, others]], return_inverse=True)
        shares, finite = np.bincount(position, weights) / weights.sum(), np.isfinite(knots)
        if finite.any():
            below = np.cumsum(shares) - shares
            self.knots, self.below, self.middle = knots[finite], below[finite], (below + shares / 2)[finite]


def enough_folds(samples: Samples, records: float) -> Sequence[int]:
    """The first folds, up to the one that brings their records to this many."""
    held = np.cumsum([np.sum(samples.presence & (samples.fold == fold)) for fold in samples.folds])
    return samples.folds[: held.searchsorted(records) + 1]


def out_of_fold_thresholds(samples: Samples, estimator: Estimator, fits: Sequence[FoldFit]) -> dict[str, float]:
    """Each rule's threshold for a fit to all usable rows, from the scores that the folds' `fits` give held-out rows."""
    score, without_prior = estimator.score_samples(samples), samples.prior is None
    scale = ScoreDistribution(samples, samples.usable, score, estimator.scaling_for(without_prior))
    out_of_fold, scored = score.astype(float), samples.usable & (not fits)  # without any fold, use the training scores
    for fit in fits:
        own = ScoreDistribution(samples, samples.without(fit.fold), fit.score, fit.estimator.scaling_for(without_prior))
        held = (samples.fold == fit.fold) & (samples.presence | samples.absences)
        out_of_fold[held], scored[held] = quantile_mapped(fit.score[held], own, scale), True
    records = np.flatnonzero(scored & samples.presence)
    others = np.flatnonzero(~samples.presence & (scored if samples.absences else samples.usable))
    found = {}
    if len(others):
        landscape = np.r_[records, others] if samples.absences else others
        found[DEFAULT_RULE] = range_threshold(
            out_of_fold[records], out_of_fold[landscape], samples.background_weights(landscape)
        )
        found |= error_thresholds(out_of_fold[records], out_of_fold[others], samples.background_weights(others))
    found |= presence_thresholds(out_of_fold[records], None if samples.bias is None else samples.bias[records])
    found[MINIMUM] = min(found[MINIMUM], score[samples.usable & samples.presence].min())
    # A place with no vote at all scores −inf, and must stay outside the range.
    scores = np.r_[score, out_of_fold]
    least = np.min(scores, initial=0, where=np.isfinite(scores))
    return {rule: float(max(threshold, least)) for rule, threshold in found.items()}
