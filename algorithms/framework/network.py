"""The provider's settings for downloads, and QGIS's way to the network."""

from __future__ import annotations

import os
from collections.abc import Mapping

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtCore import QEventLoop, QTimer, QUrl
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ...qgis_sdm.prepare.download.services import ADDRESSES, Services, variable
from ...qgis_sdm.prepare.download.transport import TICK, Broken, Fault, Head, Transfer

_CACHE = "SDM_CACHE"
_ERRORS = QNetworkReply.NetworkError


def add_settings(group: str) -> None:
    """Show our settings among Processing's options. An empty one means the default, which a new version may change."""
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
    """Return the download services, as the user has set them. Safe on any thread."""

    def setting(name: str) -> str:
        return str(QgsSettings().value(f"Processing/Configuration/{name}") or "")

    addresses = {name: setting(variable(name)) for name in ADDRESSES}
    return Services(addresses, setting(_CACHE) or _usual_cache(), qgis_transport)


def _usual_cache() -> str:
    return os.path.join(QgsApplication.qgisSettingsDirPath(), "sdm_downloads")


def qgis_transport(url: str, headers: Mapping[str, str]) -> Transfer:
    """Make a request as QGIS makes its own: with its proxy, its certificates and its exceptions to both."""
    request, attributes = QNetworkRequest(QUrl(url)), QNetworkRequest.Attribute
    for name, value in headers.items():
        request.setRawHeader(name.encode(), value.encode())
    request.setAttribute(attributes.RedirectPolicyAttribute, QNetworkRequest.RedirectPolicy.NoLessSafeRedirectPolicy)
    request.setAttribute(attributes.CacheLoadControlAttribute, QNetworkRequest.CacheLoadControl.AlwaysNetwork)
    request.setAttribute(attributes.CacheSaveControlAttribute, False)
    reply, loop, clock = QgsNetworkAccessManager.instance().get(request), QEventLoop(), QTimer()
    for signal in (reply.readyRead, reply.finished, clock.timeout):
        signal.connect(loop.quit)
    clock.start(round(1000 * TICK))
    status = None
    try:
        while True:
            ended, part = reply.isFinished(), bytes(reply.readAll())
            code = reply.attribute(attributes.HttpStatusCodeAttribute)
            if ended and reply.error() != _ERRORS.NoError and (code or 0) < 400:
                raise _broken(reply.error(), reply.errorString())
            if status is None and code and (ended or (part and code // 100 != 3)):  # a redirect's head is not the last
                status = code
                pairs = ((bytes(name), bytes(value)) for name, value in reply.rawHeaderPairs())
                yield Head(code, {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in pairs})
            yield part if status else b""
            if ended:
                return
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    finally:
        clock.stop()
        reply.abort()
        reply.deleteLater()


def _broken(error: QNetworkReply.NetworkError, detail: str) -> Broken:
    faults = {
        _ERRORS.RemoteHostClosedError: Fault.CUT,
        _ERRORS.SslHandshakeFailedError: Fault.UNTRUSTED,
        _ERRORS.OperationCanceledError: Fault.SLOW,  # by QGIS's own time limit
    }
    if error == _ERRORS.InsecureRedirectError:
        detail = "the request was sent on to an address that is not secure, perhaps a page to sign in"
    return Broken(faults.get(error, Fault.UNREACHABLE), detail)
