"""Removing predictors of little importance: SDMtune's reduceVar."""

from __future__ import annotations

import math

from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...model.model import Model
from .selection import Selection, SelectionOptions, Subset


class ImportanceSelection(Selection):
    """A selection that removes predictors whose importance, in percent, is at or below a limit."""

    algorithm, title = "reducevariables", "Removing unimportant predictors"

    def __init__(
        self, model: Model, options: SelectionOptions, below: float, jackknife: bool, feedback: Feedback
    ) -> None:
        super().__init__(model, options, feedback, validating=jackknife)
        self._below, self._jackknife = below, jackknife
        kept = f" that the {self.criterion.name} can do without" if jackknife else ""
        self.purpose = f"with an importance of {below:g}% or less{kept}"

    def _candidates(self, importance: dict[str, float]) -> list[str]:
        return [name for name in reversed(importance) if importance[name] <= self._below and name not in self.keep]

    def progress(self) -> float:
        return len(self.removed) / max(len(self.removed) + len(self._candidates(self.importances[-1])), 1)

    def choose(self, importance: dict[str, float]) -> Subset | None:
        """Remove the least important predictor that can go. With the jackknife, the score must not get worse."""
        criterion, start = self.criterion, self.attempts[0].score.value
        if self._jackknife and math.isnan(start):
            raise SdmError(
                f"The starting model has no score to keep up with. {criterion.undefined} Use another METRIC."
            )
        if not any(importance.values()):
            self.feedback.warn("No predictor has any importance in this model, so none was singled out for removal.")
            return None
        for name in self._candidates(importance):
            (subset,) = self.without_each([name])
            worse = self._jackknife and criterion.worse(subset.score.value, start)
            removed = not (worse or subset.score.failure)
            self.record(name, subset.score, removed, "Worse than the starting model" if worse else "Unimportant")
            if removed:
                return subset
        return None
