import pytest


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("qgis_sdm.prepare.download.services._WAITS", (0, 0, 0))
