"""Adds the provider to Processing, and takes it away again."""

from __future__ import annotations

from qgis.core import QgsApplication

from .provider import Provider


class Plugin:
    def __init__(self) -> None:
        self._provider: Provider | None = None
        self._actions: list[object] = []

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        from processing.gui.ProviderActions import ProviderContextMenuActions

        from .chains.designer import OpenChain

        self.initProcessing()
        self._menus, self._actions = ProviderContextMenuActions, [OpenChain()]
        self._menus.registerProviderContextMenuActions(self._actions)

    def unload(self) -> None:
        if self._actions:
            self._menus.deregisterProviderContextMenuActions(self._actions)
            self._actions = []
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
