"""SDM for QGIS: QGIS's entry point. It must load on any Python 3, and without QGIS, so it imports almost nothing."""

import sys

_TITLE = "SDM for QGIS"


def classFactory(iface: object) -> object:
    if sys.version_info < (3, 10):  # noqa: UP036 (QGIS 3.40 for macOS has 3.9)
        version = ".".join(map(str, sys.version_info[:2]))
        return _Unavailable(iface, f"The toolbox needs Python 3.10, and this QGIS has {version}; install a newer QGIS.")
    from .qgis_sdm.core.errors import SdmError
    from .qgis_sdm.core.packages import explained_imports

    try:
        with explained_imports("The toolbox"):
            from .algorithms.plugin import Plugin
    except SdmError as error:
        return _Unavailable(iface, str(error))
    return Plugin(iface)


class _Unavailable:
    """Says why there is no toolbox. An exception would reach the user as a traceback."""

    def __init__(self, iface: object, reason: str) -> None:
        self._iface, self._reason = iface, reason

    def initProcessing(self) -> None:
        from qgis.core import Qgis, QgsMessageLog

        QgsMessageLog.logMessage(f"{_TITLE}: {self._reason}", _TITLE, Qgis.MessageLevel.Critical)

    def initGui(self) -> None:
        self.initProcessing()
        self._iface.messageBar().pushCritical(_TITLE, self._reason)  # type: ignore[attr-defined]

    def unload(self) -> None:
        pass
