"""Names that tell a project's layers and groups apart. For the main thread."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from itertools import chain, count
from pathlib import Path

from qgis.core import QgsLayerTreeGroup, QgsMapLayer, QgsProcessingContext


def unused(name: str, taken: Container[str], others: Iterable[str] = ()) -> str:
    """Return the name if it is free, or else one of the `others`, or else the name with a number."""
    numbered = (f"{name} ({number})" for number in count(2))
    return next(each for each in chain([name], others, numbered) if each not in taken)


def name_apart(layer: QgsMapLayer, group: str) -> None:
    """Give a layer a name of its own, since lists of layers show neither their groups nor their files."""
    if project := layer.project():
        taken = {other.name() for other in project.mapLayers().values() if other.id() != layer.id()}
        layer.setName(unused(layer.name(), taken, [f"{layer.name()}, {group}"] if group else []))


def group_apart(context: QgsProcessingContext, groups: Mapping[str, str]) -> None:
    """Give a run's layers groups of their own, unless its files are open already. `groups` has each by its source."""
    waiting, root = context.layersToLoadOnCompletion(), context.project().layerTreeRoot()
    taken = {details.groupName for source, details in waiting.items() if source not in groups}
    for name in dict.fromkeys(groups.values()):
        sources = {source for source, group in groups.items() if group == name and source in waiting}
        files = set(map(Path, sources))
        groups_open = root.findGroups(True)
        own = next((group for group in groups_open if 2 * len(_sources(group) & files) > len(sources)), None)
        chosen = unused(name, taken | {group.name() for group in groups_open if group is not own})
        if own is not None:  # the folder may now be of another species
            own.setName(chosen)
        for source in sources:
            context.layerToLoadOnCompletionDetails(source).groupName = chosen


def _sources(group: QgsLayerTreeGroup) -> set[Path]:
    layers = (node.layer() for node in group.findLayers() if node.parent() is group)
    return {Path(layer.source()) for layer in layers if layer is not None}
