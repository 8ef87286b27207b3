"""A whole run: decide what is missing from the folder, have it made, then sum up."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Array
from ...core.errors import SdmError
from ...core.feedback import Feedback
from ...core.wording import listed
from ...evaluate.sureness import NO_INTERVAL, change_sentence, percent, scope
from ...geo.grid import Grid
from ...model.alternatives import Alternatives
from ...model.intervals import Interval, moved
from ...rasters.areas import km2_text
from ...rasters.labels import file_name
from ...rasters.scenario_names import Identity
from ...tables.files import write_table
from ..cluster import connected
from ..folder import STATE, Folder, open_folder
from ..keys import digest
from ..species.run import Styler
from .cluster import GROUPS
from .files import PRESENT, Group
from .job import LoadedScenarios, ScenarioJob
from .spread import ChangeDoubt, change_doubts, spread
from .work import SAMPLE, GroupTask, map_names, map_present, run_tasks

CHANGES, REPORT = "changes.csv", "report.html"
_CHANGE = ["change_percent", "change_low_percent", "change_high_percent"]
_MUCH_NOVEL = 10  # percent of a range


@dataclass(frozen=True, eq=False)
class MapSet:
    """The maps of the present, or of one group."""

    title: str
    files: dict[str, Path]  # by name, such as "change"
    small: dict[str, Array]  # the same on `Outlook.grid`


@dataclass(frozen=True, eq=False)
class ScenarioResults:
    """All that a run found."""

    job: ScenarioJob
    changes: pd.DataFrame  # as in changes.csv
    groups: list[Group]
    files: dict[Identity, list[str]]
    grid: Grid
    present: MapSet
    maps: list[MapSet]  # for each group
    variances: pd.DataFrame  # of change_percent, by period and source
    doubts: dict[tuple[str, Identity], ChangeDoubt]  # by species and scenario, where there is an interval
    rule: str
    reused: int  # groups that an earlier run had finished
    notes: list[str]
    warnings: list[str]

    @property
    def many(self) -> bool:
        return self.job.models_folder is not None

    def rows(self, group: Group) -> pd.DataFrame:
        return self.changes[(self.changes["pathway"] == group.pathway) & (self.changes["period"] == group.period)]

    def change(self, group: Group) -> Interval:
        """The mean over the climate models, and the span of their intervals. For many species, of the median one."""
        by_model = self.rows(group).groupby("climate_model")[_CHANGE].median()
        value, low, high = (by_model[name] for name in _CHANGE)
        return Interval(value.mean(), low.min(), high.max())

    @property
    def extremes(self) -> list[Group]:
        """The best and the worst pathway and period, of those that have a change."""
        ordered = sorted((each for each in self.groups if not np.isnan(self.change(each).value)), key=self.change)
        return list(dict.fromkeys(ordered[-1:] + ordered[:1]))

    def sentence(self, group: Group) -> str:
        rows, change = self.rows(group), self.change(group)
        own = [self.doubts[key] for key in _keys(rows) if key in self.doubts]
        label = f"{group.label}, as medians over the species" if self.many else group.label
        sentences = [change_sentence(label, change, (100 * rows["lost_km2"] / rows["present_km2"]).median())]
        if 2 * sum(doubt.cut_off for doubt in own) > len(own):
            sentences.append("The climate goes beyond any in which the species' limit could be seen.")
        if not np.isnan(step := np.median([doubt.unaided for doubt in own] or np.nan)):
            sentences.append(
                "The prior is the same at all dates, which can hide the effect of climate: a fit without it gives "
                f"{percent(moved(change.value, step))}."
            )
        return " ".join(sentences)

    def changes_by_method(self, group: Group) -> dict[str, float]:
        """For one species: what each of its model's methods says, as the mean over the climate models."""
        rows = self.rows(group)
        pairs = zip(_keys(rows), rows["change_percent"], strict=True)
        each = [self.doubts[key].doubt.changes_by_method(value) for key, value in pairs if key in self.doubts]
        return {str(label): mean for label, mean in pd.DataFrame(each).mean().items()}

    @property
    def scope(self) -> str:
        methods = [len(each.doubt.methods) for each in self.doubts.values()]
        return scope(min(methods), of_change=True) if methods else NO_INTERVAL


def project_scenarios(
    job: ScenarioJob,
    path: str | os.PathLike[str] | Folder,
    feedback: Feedback,
    scheduler: str | None = None,
    styler: Styler | None = None,
    reporter: Callable[[ScenarioResults, Path], None] | None = None,
    alternatives: Alternatives | None = None,
) -> ScenarioResults:
    """Fill the folder at `path`, or finish it. `styler` is given each map's name, and `reporter` writes the page.

    `alternatives` are those of the job's one model, if the caller has them already.
    """
    with ExitStack() as stack:
        cluster = stack.enter_context(connected(scheduler, feedback)) if scheduler else None
        loaded = LoadedScenarios(job, feedback.part(0, 0.05))
        files = {each: [file_name(source.path) for source in own] for each, own in loaded.sources.items()}
        for group in loaded.groups:
            members = (f"{each.climate_model} ({listed(files[each])})".strip() for each in group.members)
            feedback.info(f"{group.label}: {'; '.join(members)}.")
        units_known = loaded.check(feedback.part(0.05, 0.1))
        if isinstance(path, Folder):
            folder = path
        else:
            folder = stack.enter_context(open_folder(Path(path).resolve(), loaded.input_files(), feedback))
        if folder.latest(".sdm"):
            raise SdmError("OUTPUT_FOLDER holds the results of Model many species; choose another, or one inside it.")
        keys = loaded.keys(folder.key)
        if cluster:
            cluster.share(loaded.input_files(), folder.scratch)
        today = _Results(folder, PRESENT, map_names(loaded.many, True), keys[None])
        groups = [_Results(folder, each.folder, map_names(loaded.many, False), keys[each]) for each in loaded.groups]
        overall = dict.fromkeys([CHANGES, REPORT], digest(list(keys.values()), job.rule))
        folder.require_ours([*overall, *(name for each in (today, *groups) for name in each.names)])
        for each in (today, *groups):
            each.done()
        for name, key in overall.items():
            folder.done(name, key)
        folder.begin()
        tasks = [
            GroupTask(number, units_known, str(folder.scratch)) for number, each in enumerate(groups) if not each.done()
        ]
        feedback.info(f"Pathways and periods: {len(tasks)} to do, {len(groups) - len(tasks)} done already.")
        start = 0.1 + 0.75 / (1 + sum(len(loaded.groups[task.group].members) for task in tasks))
        if not today.done() or tasks:
            today.install(map_present(loaded, folder.scratch, feedback.part(0.1, start)))
        work, working = partial(cluster.run_tasks, work=GROUPS) if cluster else run_tasks, feedback.part(start, 0.85)
        with closing(work(loaded, tasks, folder.scratch, working)) as results:
            for done, result in enumerate(results, 1):
                groups[result.group].install(Path(result.folder), result.rows)
                working.progress(done / len(tasks))
        changes = pd.DataFrame([row for each in groups for row in each.rows()])
        changes = changes.sort_values("species", kind="stable", ignore_index=True)
        _caution(loaded, changes, feedback)
        samples = [each.sample for each in groups]
        doubts = change_doubts(loaded, today.sample, samples, alternatives, feedback.part(0.85, 0.93))
        changes = _with_intervals(changes.drop(columns="uncounted_km2"), doubts)
        folder.make(CHANGES, overall[CHANGES], lambda to: write_table(changes, to))
        if styler:
            for each in (today, *groups):
                each.style(styler)
        outlook = ScenarioResults(
            job=job,
            changes=changes,
            groups=loaded.groups,
            files=files,
            grid=loaded.lattice.grid,
            present=today.map_set("Today"),
            maps=[each.map_set(group.label) for each, group in zip(groups, loaded.groups, strict=True)],
            variances=spread(changes, [doubts.get(key) for key in _keys(changes)]),
            doubts=doubts,
            rule=loaded.species[0].rule,
            reused=len(groups) - len(tasks),
            notes=list(feedback.notes),
            warnings=list(feedback.warnings),
        )
        for line in (*map(outlook.sentence, loaded.groups), outlook.scope):
            feedback.info(line)
        if reporter:
            folder.make(REPORT, overall[REPORT], lambda to: reporter(outlook, to))
        folder.finish()
    return outlook


def _keys(changes: pd.DataFrame) -> list[tuple[str, Identity]]:
    rows = changes[["species", *Identity._fields]].itertuples(index=False)
    return [(species, Identity(*identity)) for species, *identity in rows]


def _with_intervals(changes: pd.DataFrame, doubts: dict[tuple[str, Identity], ChangeDoubt]) -> pd.DataFrame:
    pairs = zip(_keys(changes), changes["change_percent"], strict=True)
    ends = [doubts[key].doubt.change(value) if key in doubts else Interval(value) for key, value in pairs]
    return changes.assign(
        change_low_percent=[each.low for each in ends], change_high_percent=[each.high for each in ends]
    )


class _Results:
    """The step of the present, or of one group: its maps, its sample of cells and its rows of the table."""

    def __init__(self, folder: Folder, name: str, maps: Sequence[str], key: str) -> None:
        self._folder, self._name, self.key = folder, name, key
        self._maps = {each: f"{name}/{each}.tif" for each in maps}
        self._styles = {each: f"{name}/{each}.qml" for each in maps}
        self._sample = f"{STATE}/{name}.npz"
        self.names = [*self._maps.values(), self._sample]

    @property
    def sample(self) -> Path:
        return self._folder.where(self._sample)

    def done(self) -> bool:
        for style in self._styles.values():
            self._folder.done(style, self.key)
        return self._folder.done(self._name, self.key)

    def install(self, written: Path, rows: Sequence[dict[str, Any]] = ()) -> None:
        if not self.done():
            files = {name: written / Path(name).name for name in self._maps.values()}
            self._folder.add(self._name, self.key, files | {self._sample: written / SAMPLE}, {"rows": rows})

    def rows(self) -> list[dict[str, Any]]:
        return self._folder.details(self._name)["rows"]

    def style(self, styler: Styler) -> None:
        for kind, name in self._maps.items():
            self._folder.make(self._styles[kind], self.key, partial(styler, self._folder.where(name), kind))

    def map_set(self, title: str) -> MapSet:
        with np.load(self.sample) as sample:
            small = {kind: sample[kind] for kind in self._maps}
        return MapSet(title, {kind: self._folder.path / name for kind, name in self._maps.items()}, small)


def _caution(loaded: LoadedScenarios, changes: pd.DataFrame, feedback: Feedback) -> None:
    def case(column: str) -> tuple[float, str]:
        """The greatest value, and where it is."""
        row = changes.loc[changes[column].fillna(0).idxmax()]
        label = Identity(row["climate_model"], row["pathway"], row["period"]).label
        return row[column], f"{row['species']}, {label}" if loaded.many else label

    if weak := [species for species in loaded.species if species.grade in ("poor", "unproven")]:
        feedback.warn(
            f"{len(weak):,} of {len(loaded.species):,} models have the verdict 'poor' or 'unproven', such as that of "
            f"{weak[0].name}. Their projections are no more certain than they are."
            if loaded.many
            else f"The model's verdict is '{weak[0].grade}'. Its projections are no more certain than it is."
        )
    if empty := changes.loc[changes["present_km2"] == 0, "species"].unique().tolist():
        others = f" and {len(empty) - 1:,} more" if len(empty) > 1 else ""
        feedback.warn(f"No cell is in today's range of {empty[0]}{others}, so there is no percentage of change.")
    novel = [
        f"{most:.0f}% of the {part} ({where})"
        for column, part in (("novel_percent", "later range"), ("lost_novel_percent", "range that is lost"))
        for most, where in [case(column)]
        if most > _MUCH_NOVEL
    ]
    if novel:
        feedback.warn(
            f"Conditions are unlike any that the model learnt from in up to {listed(novel)}. novelty.tif shows "
            "where it is guessing."
        )
    if (uncounted := case("uncounted_km2"))[0]:
        feedback.warn(
            f"Up to {km2_text(uncounted[0])} of range at one date are NoData at the other ({uncounted[1]}), and count "
            "as neither lost nor gained."
        )
    members = {tuple(each.climate_model for each in group.members) for group in loaded.groups}
    if len(members) > 1 and max(map(len, members)) > 1:
        feedback.warn(
            "The pathways and periods do not all have the same climate models, so part of the difference between "
            "them is that between the climate models."
        )
