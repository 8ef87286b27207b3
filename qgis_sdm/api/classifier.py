"""Every method as a scikit-learn classifier. Only this module of the interface needs scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass, make_dataclass
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y

from ..core.arrays import Array
from ..core.errors import SdmError
from ..core.samples import SHARED, Samples, Variable
from ..fitting.given import Names, listed
from ..methods import METHODS, method_named
from ..model.classes import Coder, categorical_variable
from ..model.model import fit_model
from ..model.thresholds import DEFAULT_RULE
from .calls import keywords, script_run
from .model import Model

# By parameter, the setting that it stands for.
_SETTINGS = {
    f"{method.id}_{name}" if iskeyword(name) else name: name
    for method in METHODS.values()
    for name in (setting.name.lower() for setting in method.settings)
}
_Settings: Any = make_dataclass(
    "Settings", [(name, "Any", None) for name in _SETTINGS], kw_only=True, repr=False, eq=False
)


@dataclass(repr=False, eq=False)
class SdmClassifier(ClassifierMixin, BaseEstimator, _Settings):
    """A species distribution model that works in pipelines, searches and cross-validation.

    It fits the rows as they are. `fit`, the function, also cleans records, draws a background and takes offsets.

    Parameters
    ----------
    method : str
        The id of a Fit algorithm, such as "maxent", "gam" or "auto".
    absences : bool
        The rows that are not records are surveyed absences, rather than a background.
    categorical : names
        The columns whose numbers are classes. Those of an array are x0, x1 and so on. Text is always classes.
    random_state : int
    features, regularization, trees, ... : optional
        The method's own parameters, in lower case. None is its default. uLSIF's LAMBDA is ``ulsif_lambda``.

    Attributes
    ----------
    model_ : Model
        For maps, importance, response curves and saving.
    classes_ : ndarray of shape (2,)
        The labels in order. The second, such as 1 or True, marks the records.
    """

    method: str = "maxent"
    absences: bool = False
    categorical: Names = ()
    random_state: int = 0

    @keywords()
    def fit(self, X: Any, y: Any) -> SdmClassifier:
        """Fit to (n, p) predictors with none missing, and (n,) labels."""
        framed = isinstance(X, pd.DataFrame)
        values, y = check_X_y(X, y, dtype=None if framed else "numeric", ensure_min_samples=2, estimator=self)
        check_classification_targets(y)
        self.classes_, self.n_features_in_ = np.unique(y), values.shape[1]
        if len(self.classes_) != 2:
            raise ValueError(f"Only binary classification is supported, but y has {len(self.classes_)} class(es).")
        table = X.rename(columns=str).infer_objects() if framed else pd.DataFrame(values).add_prefix("x")
        classes = {*listed(self.categorical), *table.select_dtypes(exclude=["number", "bool"])}
        if unknown := classes - set(table):
            raise SdmError(f"categorical names '{unknown.pop()}', but the columns are: {', '.join(table)}.")
        variables = tuple(
            categorical_variable(name, table[name].to_numpy()) if name in classes else Variable(name) for name in table
        )
        order = np.argsort(y != self.classes_[1], kind="stable")  # the engine takes the records first
        rows = _coded(table, variables)[order], y[order] == self.classes_[1], np.full(len(y), SHARED)
        samples = Samples(variables, *rows, absences=self.absences, added_weight=None)
        settings = {name: getattr(self, own) for own, name in _SETTINGS.items() if getattr(self, own) is not None}
        with script_run() as feedback:
            self.model_ = Model.of(fit_model(samples, method_named(self.method), settings, self.random_state, feedback))
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return (n, 2): 1 − suitability, and suitability. It is a probability of presence only with absences."""
        score = self._scores(X)
        suitability = self.model_.estimator.scaling.apply(score)
        return np.column_stack([1 - suitability, suitability])

    @keywords()
    def predict(self, X: Any) -> Array:
        """Return the (n,) labels: the records' inside the range. Its threshold is the toolbox's, rather than 0.5."""
        with script_run() as feedback:
            inside = self._scores(X) >= self.model_.range_thresholds(feedback)[DEFAULT_RULE]
        return self.classes_[inside.astype(int)]

    def score(self, X: Any, y: Any) -> float:
        """Return the AUC. Accuracy would reward a model that finds the species nowhere."""
        return float(roc_auc_score(np.asarray(y) == self.classes_[1], self.predict_proba(X)[:, 1]))

    def _scores(self, X: Any) -> Array:
        """Score rows. A DataFrame's columns are found by name, and an array's by position."""
        check_is_fitted(self)
        framed, names = isinstance(X, pd.DataFrame), self.model_.names
        values = check_array(X, dtype=None if framed else "numeric", estimator=self)
        if not framed and values.shape[1] != len(names):
            raise ValueError(
                f"X has {values.shape[1]} features, but SdmClassifier is expecting {len(names)} features as input."
            )
        table = X.rename(columns=str) if framed else pd.DataFrame(values, columns=names)
        if absent := set(names) - set(table):
            raise ValueError(f"X lacks these columns, which the fit had: {', '.join(sorted(absent))}.")
        return self.model_.estimator.score(_coded(table, self.model_.variables))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _coded(table: pd.DataFrame, variables: tuple[Variable, ...]) -> Array:
    """Return the (n, p) values, with each class as its position among the levels."""
    pairs = ((each, table[each.name].to_numpy()) for each in variables)
    return np.column_stack(
        [Coder(each).of_column(cells) if each.categorical else cells for each, cells in pairs]
    ).astype(float)
