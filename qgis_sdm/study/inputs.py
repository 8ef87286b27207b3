"""Everything that a fit's samples are made from."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..core.errors import SdmError
from ..core.sources import PointSource, Predictors, RasterSource, Region


@dataclass(frozen=True)
class StudyInputs:
    occurrences: PointSource
    predictors: Predictors = field(default_factory=Predictors)
    fields: tuple[str, ...] = ()
    background: PointSource | None = None
    absences: PointSource | None = None
    many_species: bool = False  # so each is judged by itself on whether its records mostly miss the rasters
    target_group: bool = False  # the distinct sites of all the occurrences are the background
    background_size: int = 10_000
    study_area: Region | None = None
    bias: tuple[RasterSource, ...] = ()
    prior: tuple[RasterSource, ...] = ()
    bias_fields: tuple[str, ...] = ()
    prior_fields: tuple[str, ...] = ()
    expert_map: Region | None = None
    expert_share: float = 0.9
    keep_duplicates: bool = False
    add_occurrences: bool = True
    added_weight: float | None = None
    fold_field: str | None = None
    seed: int = 0
    presence_only: bool = False  # the method needs a background only to be scored

    @property
    def records_alone(self) -> bool:
        """There is no background, and none can be drawn."""
        return bool(self.fields) and not (self.background or self.absences or self.target_group)

    def check_predictors(self) -> None:
        if bool(self.fields) == bool(self.predictors.rasters):
            raise SdmError("Give either PREDICTORS rasters or the FIELDS that hold the predictors' values.")

    def check(self) -> None:
        """Refuse combinations in which an input would be ignored."""
        self.check_predictors()
        given, bias = self.background or self.absences, self.bias or self.bias_fields
        if self.background and self.absences:
            raise SdmError("Give BACKGROUND or ABSENCES, not both.")
        if self.added_weight is not None and not 0 < self.added_weight <= 1:
            raise SdmError(
                f"ADDED_WEIGHT is {self.added_weight:g}, but must be over 0 and at most 1; to add no records to the "
                "background, turn ADD_OCCURRENCES off."
            )
        if self.target_group and given:
            raise SdmError(
                "TARGET_GROUP_BACKGROUND makes the background from the records, so it cannot be used with BACKGROUND "
                "or ABSENCES; choose one."
            )
        if self.target_group and bias:
            raise SdmError(
                "TARGET_GROUP_BACKGROUND and BIAS would correct the sampling bias twice; use one or the other."
            )
        if self.absences and bias:
            raise SdmError(
                "BIAS cannot be used with ABSENCES: surveyed absences share the records' sampling effort already."
            )
        if self.records_alone and not self.presence_only:
            raise SdmError(
                "With FIELDS there are no rasters to draw from, so give BACKGROUND or ABSENCES points with the same "
                "columns."
            )
        if self.fields and (self.bias or self.prior or self.expert_map or self.study_area):
            raise SdmError(
                "BIAS, PRIOR, EXPERT_MAP and STUDY_AREA need PREDICTORS rasters; with FIELDS, use BIAS_FIELD and "
                "PRIOR_FIELD."
            )
        if not self.fields and (self.bias_fields or self.prior_fields):
            raise SdmError("BIAS_FIELD and PRIOR_FIELD go with FIELDS; with PREDICTORS rasters, use BIAS and PRIOR.")
