"""The provider's settings for downloads, and QGIS's proxy."""

from __future__ import annotations

import os
from urllib.parse import quote

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy, QNetworkProxyQuery

from ...qgis_sdm.core.errors import SdmError
from ...qgis_sdm.download.services import ADDRESSES, Services, variable
from ..layers.inputs import world_map

_CACHE = "SDM_CACHE"


def add_settings(group: str) -> None:
    """Show them among Processing's options. An empty one means the default, which a new version may change."""
    from processing.core.ProcessingConfig import ProcessingConfig, Setting

    for name, address in ADDRESSES.items():
        label = f"Address of {name}, if it has moved"
        ProcessingConfig.addSetting(Setting(group, variable(name), label, "", placeholder=address))
    label = "Folder that keeps downloads"
    ProcessingConfig.addSetting(Setting(group, _CACHE, label, "", valuetype=Setting.FOLDER, placeholder=_usual_cache()))
    ProcessingConfig.readSettings()


def remove_settings() -> None:
    from processing.core.ProcessingConfig import ProcessingConfig

    for name in {*map(variable, ADDRESSES), _CACHE} & ProcessingConfig.settings.keys():
        ProcessingConfig.removeSetting(name)


def services() -> Services:
    """Safe on any thread."""

    def setting(name: str) -> str:
        return str(QgsSettings().value(f"Processing/Configuration/{name}") or "")

    addresses = {name: setting(variable(name)) for name in ADDRESSES}
    return Services(addresses, setting(_CACHE) or _usual_cache(), _proxy_for, world_map())


def _usual_cache() -> str:
    return os.path.join(QgsApplication.qgisSettingsDirPath(), "sdm_downloads")


def _proxy_for(address: str) -> str | None:
    """The proxy that QGIS itself would use for this address."""
    if not QgsSettings().value("proxy/proxyEnabled", False, bool):
        return None
    factory = QgsNetworkAccessManager.instance().proxyFactory()
    proxy, kinds = factory.queryProxy(QNetworkProxyQuery(QUrl(address)))[0], QNetworkProxy.ProxyType
    if proxy.type() == kinds.Socks5Proxy:
        raise SdmError("Downloads cannot use a SOCKS proxy; choose an HTTP proxy under Settings > Options > Network.")
    if proxy.type() == kinds.NoProxy or not proxy.hostName():
        return ""
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    return f"http://{login}{proxy.hostName()}:{proxy.port()}"
