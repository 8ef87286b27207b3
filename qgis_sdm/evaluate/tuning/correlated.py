"""Removing correlated predictors: SDMtune's varSel."""

from __future__ import annotations

import math

from ...core.feedback import Feedback
from ...methods.maxent import MAXENT
from ...model.model import Model
from ..curves import pair_correlations
from .selection import Selection, SelectionOptions, Subset

_MOST_TRIED = 2  # of a group, by any method but Maxent: trying them all takes hundreds of fits


class CorrelationSelection(Selection):
    """A selection that goes on until no two predictors' correlation reaches a limit."""

    algorithm, title = "selectvariables", "Removing correlated predictors"

    def __init__(self, model: Model, options: SelectionOptions, limit: float, kind: str, feedback: Feedback) -> None:
        super().__init__(model, options, feedback, validating=False)
        self.purpose = f"with a {kind.capitalize()} correlation of {limit:g} or more"
        if guide := model.method.guide:
            self.method, self.settings = guide, guide.resolve({})
            self.guided = (
                f"The predictors were compared with {guide.label}, which is far quicker to fit. The importance and the "
                f"scores of each step are those of {guide.label}; the final model is the {model.method.label.lower()}."
            )
            feedback.note(self.guided)
        samples = self.criterion.samples
        rows = samples.usable & (samples.absences | ~samples.presence)  # the background, or all surveyed sites
        self._partners = {  # rounding must not hide a perfect 1
            name: {other: rho for other, rho in pairs.items() if abs(rho) >= limit - 1e-12}
            for name, pairs in pair_correlations(samples.variables, samples.values[rows], kind).items()
        }
        if classes := [variable.name for variable in model.variables if variable.categorical]:
            feedback.note(f"Categorical predictors have no correlation, and stay: {', '.join(classes)}.")
        for name in sorted(self.keep):
            for other, rho in self._partners[name].items():
                if other in self.keep and name < other:
                    feedback.warn(f"'{name}' and '{other}' are correlated ({rho:.2f}), but both stay, as KEEP asks.")

    def _correlated_with(self, name: str, among: tuple[str, ...]) -> list[str]:
        """Return the predictors in `among` that are correlated with this one, unless KEEP names both."""
        return [other for other in self._partners[name] if other in among and not {name, other} <= self.keep]

    def progress(self) -> float:
        now, start = (
            sum(len(self._correlated_with(name, names)) for name in names)
            for names in (self.current.names, self.model.names)
        )
        return 1 - now / max(start, 1)

    def choose(self, importance: dict[str, float]) -> Subset | None:
        """Among the most important correlated predictor and its partners, remove the one that costs least in training.

        The AICc has no training value, and training omission is always a tenth, so those two go by their own values.
        """
        names, criterion = self.current.names, self.criterion
        for top in importance:
            correlated = self._correlated_with(top, names)
            if not correlated:
                continue
            # The least important comes first, so in a tie it is the one removed.
            group = [name for name in reversed(importance) if name in (top, *correlated) and name not in self.keep]
            group = group if self.method is MAXENT else group[:_MOST_TRIED]
            scores, best, most = [], None, -math.inf
            for subset in self.without_each(group):
                scores.append(subset.score)
                utility = criterion.utility(subset.score.value if criterion.lower_is_better else subset.score.training)
                if not subset.score.failure and (best is None or utility > most + criterion.noise):
                    best, most = subset, utility
            for name, score in zip(group, scores, strict=True):
                partner = top if name != top else max(correlated, key=lambda other: abs(self._partners[name][other]))
                note = f"Correlated with {partner} ({self._partners[name][partner]:.2f})"
                self.record(name, score, best is not None and name not in best.names, note)
            if best is not None:
                return best
            self.feedback.warn(
                f"'{top}' is still correlated with {', '.join(correlated)}: no fit without them succeeded."
            )
        return None
