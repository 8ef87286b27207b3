"""What a model's scores mean, in plain words."""

from __future__ import annotations

from dataclasses import replace

from ..core.history import has_target_group
from ..core.wording import listed, show
from ..evaluation.findings import cautions, failed_range, summary
from ..evaluation.performance import OPTIMISM, flattered
from ..model.surveyed import Surveyed
from ..model.verdict import UNPROVEN, uncorrected_effort
from ..review.review import Review
from .page import Block, Caution, Facts
from .scores import headline

UNBLOCKED = ("random", "holdout", "leave-one-out")  # schemes whose folds have no place on a map

_LEADING_SHARE = 10  # percent


def verdict_blocks(review: Review) -> list[Block]:
    best, samples = review.evaluation.summaries[-1], review.samples
    facts = [
        (
            show(int(samples.presence.sum())),
            "surveys with the species" if isinstance(review.model.estimator.fit, Surveyed) else "records used",
        ),
        *headline(best),
    ]
    if review.ranges and review.ranges.above:
        rule = next(iter(review.ranges.above))
        facts.append(
            (
                km2(review.ranges.above[rule]),
                f"km² of suitability\N{NO-BREAK SPACE}≥\N{NO-BREAK SPACE}{show(review.thresholds[rule], '.2g')}"
                + (", in the area of the fit" if review.ranges.projected else ""),
            )
        )
    optimism = [OPTIMISM] if flattered(review.model) else []
    failed = [f"{best.label.capitalize()}: {text}." for text in failed_range(best)]
    doubts = dict.fromkeys(
        [*cautions(review.verdict), *failed, *optimism, *_reversals(review), *review.ledger.warnings]
    )
    verdict = replace(review.verdict, effort=uncorrected_effort(samples, review.model.history))  # older files lack it
    paragraph = " ".join([summary(verdict), *_context(review)])
    return [paragraph, Facts(facts), *(map(Caution, doubts) if doubts else ["The run gave no warnings."])]


def km2(area: float) -> str:
    """An area to three significant digits, as a modelled range is no more exact than that."""
    return f"{area / 1e6:.3g} million" if 1e6 <= area < 1e9 else show(float(f"{area:.3g}"))


def _context(review: Review) -> list[str]:
    importance, grouped = review.importance, has_target_group(review.model.history) and not review.samples.absences
    others = "true absence" if review.samples.absences else "place that was searched" if grouped else "background point"
    sentences = [f"The AUC is how often a record ranks above a {others}, and chance gives 0.5."]
    leading = [j for j in importance.order[:3] if importance.mean[j] >= _LEADING_SHARE]
    if leading and review.verdict.grade != UNPROVEN:
        shares = listed(f"{importance.names[j]} ({importance.mean[j]:.0f}%)" for j in leading)
        sentences.append(f"It leans most on {shares}.")
    if review.model.partition.scheme in UNBLOCKED:
        sentences.append("Held-out records were not kept apart in space, which flatters a model of clustered records.")
    if grouped:
        sentences.append("The background is a target group, which lowers scores: they get no credit for search effort.")
    if review.model.priors and "prior" not in review.verdict.baselines:
        sentences.append("The prediction combines a prior with what the records add to it.")
    return sentences


def _reversals(review: Review) -> list[str]:
    opposed = [f"'{curve.variable.name}'" for curve in review.curves if curve.contradictory]
    return [f"Other predictors reverse the response to {listed(opposed)}; see the response curves."] if opposed else []
