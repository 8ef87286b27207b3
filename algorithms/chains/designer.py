"""The toolbox's menu entry that opens a bundled chain in the model designer."""

from __future__ import annotations

from processing.gui.ContextAction import ContextAction
from qgis.core import QgsApplication

from .chains import Chain


class OpenChain(ContextAction):
    def __init__(self) -> None:
        super().__init__()
        self.name = "Open in Model Designer…"

    def isEnabled(self) -> bool:
        return isinstance(self.itemData, Chain)

    def execute(self) -> None:
        # Not at start-up: QGIS 4 is retiring this class, and a failed import there would remove the whole toolbox.
        from processing.modeler.ModelerDialog import ModelerDialog

        dialog = ModelerDialog.create(self.itemData.model())
        saved = dialog.modelUpdated if hasattr(dialog, "modelUpdated") else dialog.update_model  # renamed in QGIS 4.4
        saved.connect(_list_saved_models)
        dialog.show()
        dialog.activate()


def _list_saved_models() -> None:
    QgsApplication.processingRegistry().providerById("model").refreshAlgorithms()
