"""Every download takes one way to the network: QGIS's in the plugin, and Python's without it."""

import shutil
import subprocess
import time

import pytest
import services as made_up
from qgis.core import QgsProcessingAlgRunnerTask, QgsProcessingContext, QgsProcessingFeedback
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtNetwork import QSslCertificate

from support import write_polygon

BIO1 = "/bioclim/bio01/1981-2010/CHELSA_bio01_1981-2010_V.2.1.tif"


@pytest.fixture
def engine(qgis_app, monkeypatch):
    import sdm_toolbox.qgis_sdm.prepare.download.gbif
    import sdm_toolbox.qgis_sdm.prepare.download.windows

    monkeypatch.setattr("sdm_toolbox.qgis_sdm.prepare.download.services._WAITS", (0, 0, 0))
    return sdm_toolbox.qgis_sdm


def downloader(engine, way, what):
    from sdm_toolbox.algorithms.framework import network

    def download(cancelled=bool):
        parts, feedback = engine.prepare.download, engine.core.feedback.Feedback(is_cancelled=cancelled)
        online = network.services() if way == "qgis" else parts.services.Services()
        if what == "gbif":
            return parts.gbif.match_species(made_up.SPECIES, online, feedback).name == made_up.SPECIES
        remote, box = parts.catalogue.Remote(BIO1, {1: 1}), parts.area.Box(-50, -21, -49, -20)
        ((_, values),) = parts.windows.read_box(online["CHELSA"], remote, box, 2, feedback)
        return values[0, 0, 0] == pytest.approx(made_up.climate(1, -49.75, -20.25), abs=0.051)

    download.first = 0 if what == "gbif" else 2  # the requests before the one to spoil: GDAL has opened the file
    return download


@pytest.fixture(params=["qgis gbif", "qgis climate", "python gbif", "python climate"])
def download(engine, request):
    return downloader(engine, *request.param.split())


@pytest.mark.parametrize("fault", [(500, {}, b""), "short", "hang up"])
def test_every_request_may_fail_once(services, download, fault):
    services.fault = lambda path: fault if len(services.requests) % 2 else None
    assert download()
    assert len(services.requests) >= 2


def test_a_reply_that_is_spoilt_but_seems_whole_is_asked_for_again(services, download):
    spoilt = 206 if download.first else 200, {"Content-Range": "bytes 0-9/10"}, b'{"usage": '
    services.fault = lambda path: spoilt if len(services.requests) == download.first + 1 else None
    assert download()


def test_a_server_may_send_only_whole_files(services, download):
    services.ranges = False
    assert download()
    assert len(services.requests) == 1


def test_a_redirect_is_followed(services, download):
    moved = b"<html>Moved</html>"
    services.fault = lambda path: (
        (302, {"Location": services.url + path, "Content-Type": "text/html"}, moved)
        if len(services.requests) % 2
        else None
    )
    assert download()


@pytest.mark.parametrize("fault", ["trickle", "stall"])
def test_cancel_and_the_time_limit_hold_on_a_slow_reply(engine, services, download, monkeypatch, fault):
    slowed = []

    def slow(path):
        if len(services.requests) > download.first:
            slowed.append(time.monotonic())
            return fault

    services.fault = slow
    with pytest.raises(engine.core.errors.Cancelled):
        download(lambda: bool(slowed) and time.monotonic() > slowed[0] + 0.1)
    assert time.monotonic() < slowed[0] + 5  # the reply would take over 20 s
    services.requests.clear()
    monkeypatch.setattr(engine.prepare.download.services, "TIMEOUT", 0.4)
    with pytest.raises(engine.core.errors.SdmError, match="sent almost nothing"):
        download()
    assert time.monotonic() < slowed[-1] + 5


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_a_certificate_that_qgis_trusts_serves_for_records_and_climate(qgis_app, engine, tmp_path, monkeypatch):
    key, public = tmp_path / "key.pem", tmp_path / "public.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", public], check=True, capture_output=True)
    key.write_bytes(key.read_bytes() + public.read_bytes())

    def start():
        server = made_up.StandIn(tmp_path / "cache", key)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    server, manager, certificate = start(), qgis_app.authManager(), QSslCertificate(public.read_bytes())
    try:
        for way, what in [("qgis", "gbif"), ("qgis", "climate"), ("python", "climate")]:
            with pytest.raises(engine.core.errors.SdmError, match=r"certificate.*not trusted.*sign in"):
                downloader(engine, way, what)()
        assert manager.storeCertAuthority(certificate)
        manager.rebuildCaCertsCache()
        manager.rebuildTrustedCaCertsCache()
        server.stop()
        server = start()  # on another port, as Qt remembers what it trusted for the first
        assert downloader(engine, "qgis", "gbif")() and downloader(engine, "qgis", "climate")()
    finally:
        manager.removeCertAuthority(certificate)
        manager.rebuildCaCertsCache()
        manager.rebuildTrustedCaCertsCache()
        server.stop()


@pytest.mark.parametrize("cancel", [False, True])
def test_a_download_in_the_background_as_the_dialog_runs_it(qgis_app, services, tmp_path, cancel):
    area = write_polygon(tmp_path / "area.geojson", (-50, -21), (-49, -21), (-49, -20))
    given = {"AREA": str(area), "VARIABLES": "bio1", "OUTPUT_FOLDER": str(tmp_path / "out")}
    context, feedback, loop, outcome = QgsProcessingContext(), QgsProcessingFeedback(), QEventLoop(), []

    def fault(path):
        if cancel and len(services.requests) > 2:
            feedback.cancel()
            return "stall"

    services.fault = fault
    algorithm = qgis_app.processingRegistry().algorithmById("sdm:getclimate")
    task = QgsProcessingAlgRunnerTask(algorithm, given, context, feedback)
    task.executed.connect(lambda *_: (outcome.append("ended"), loop.quit()))
    qgis_app.taskManager().addTask(task)
    QTimer.singleShot(30_000, loop.quit)
    loop.exec()
    assert outcome and len(services.requests) > 2
    assert (tmp_path / "out/present/bio1.tif").exists() != cancel


def test_the_environments_proxy_is_not_used_within_this_computer(engine, services, tmp_path, monkeypatch):
    proxy = made_up.StandIn(tmp_path)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    try:
        assert downloader(engine, "python", "climate")()
        assert not services.requests and all(path.startswith(services.url) for path in proxy.requests)
    finally:
        proxy.stop()
