"""SDM for QGIS: QGIS's entry point. Nothing is imported here, so that tools without QGIS can load this folder."""


def classFactory(iface: object) -> object:
    from .algorithms.plugin import Plugin

    return Plugin()
