"""The port through which GDAL reads a file gives nothing to anyone else, and does not stay open."""

import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.prepare.download.relay import Relay
from qgis_sdm.prepare.download.services import Services

BIO1 = "/bioclim/bio01/1981-2010/CHELSA_bio01_1981-2010_V.2.1.tif"


def test_only_its_own_file_is_served_and_only_while_it_is_read(services):
    with Relay(Services()["CHELSA"], BIO1, Feedback()) as relay:

        def status(method, path):
            def ask():
                with closing(HTTPConnection(*relay.server_address)) as connection:
                    connection.request(method, path, headers={"Range": "bytes=0-9"})
                    return connection.getresponse().status

            return relay.run(ask)

        assert relay.server_address[0] == "127.0.0.1"
        asked = len(services.requests)
        for path in ("/", BIO1, f"{relay.name}/..", f"{services.url}/chelsa{BIO1}"):
            assert status("GET", path) == status("HEAD", path) == 404
        assert status("CONNECT", f"127.0.0.1:{services.server_port}") == 501
        assert len(services.requests) == asked
        assert status("GET", relay.name) == 206
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(relay.server_address)
