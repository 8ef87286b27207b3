"""Stand-ins for GBIF, CHELSA and WorldClim on 127.0.0.1. The `services` fixture starts one and points the tools at it.

They answer with GBIF's recorded replies, and know a made-up plant, SPECIES, in a made-up global climate. It lives in
south-eastern Brazil as `suitability` says, and it and its relatives were recorded as `effort` says.
"""

import json
import re
import struct
import tempfile
import threading
import zipfile
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
from osgeo import gdal, ogr

from support import shared, write_raster

# Not addresses, so a download is refused before it connects. Every test and benchmark starts with these.
OFFLINE = dict.fromkeys(("SDM_GBIF_URL", "SDM_CHELSA_URL", "SDM_WORLDCLIM_URL"), "offline")
SPECIES, SYNONYM, HOME = "Ficta montana", "Ficta antiqua", (-56, -28, -42, -14)
RECORDED = "Encelia californica"  # 750 real records
MODELS = ("GFDL-ESM4", "IPSL-CM6A-LR", "MPI-ESM1-2-HR", "MRI-ESM2-0", "UKESM1-0-LL")
CHECKLIST = "7ddf754f-d193-4cc9-b351-99906754a03b"
CELL = 0.5  # degrees, of every climate file, whatever its name says
TEMPERATURES = (1, 5, 6, 8, 9, 10, 11)

_LINEAGE = {"KINGDOM": "Plantae", "PHYLUM": "Tracheophyta", "CLASS": "Magnoliopsida", "ORDER": "Fictales"}
_LINEAGE |= {"FAMILY": "Fictaceae", "GENUS": "Ficta"}
_TOWNS = np.array([(-46.6, -23.5), (-44, -20), (-49.3, -25.4), (-48, -16), (-54.6, -20.5)])
_TILES = {"2480528": "taxon-2480528", "FJ": "country-FJ"}  # the taxon keys that get the recorded tiles


def climate(number, lon, lat, warming=0.0):
    """bio1 to bio19, in °C or mm."""
    heat = 28 - 0.008 * lat**2 + 3 * np.sin(np.radians(30 * lon)) * np.cos(np.radians(40 * lat)) + warming
    rain = 1400 + 700 * np.sin(np.radians(20 * lon + 25 * lat)) - 30 * warming
    own = np.sin(np.radians((11 + 3 * number) * lon + 50 * number) + np.cos(np.radians((60 - 2 * number) * lat)))
    if number in (1, 12):
        return heat if number == 1 else rain
    return heat + 3 * own if number in TEMPERATURES else rain / 8 + 40 * own + 50 if number > 12 else 12 + 4 * own


def suitability(lon, lat, warming=0.0):
    heat, rain = climate(1, lon, lat, warming), climate(12, lon, lat, warming)
    return np.exp(-0.5 * (((heat - 23) / 1.2) ** 2 + ((rain - 1750) / 300) ** 2))


def effort(lon, lat):
    return 0.08 + 0.92 * np.max([np.exp(-((lon - x) ** 2 + (lat - y) ** 2) / 6) for x, y in _TOWNS], axis=0)


def warming_of(model, pathway, period):
    return (int(period[-4:]) - 2000) / 100 * int(pathway[3]) * (0.7 + 0.1 * MODELS.index(model))


def _drawn(rate, count, seed, box=HOME):
    """Places in proportion to a rate, west of a line that follows the coast."""
    random = np.random.default_rng(seed)
    lon, lat = random.uniform(box[:2], box[2:], (200_000, 2)).T
    chance = rate(lon, lat) * (lon < np.interp(lat, [-34, -28, -25, -23, -22, -14], [-54, -49.5, -49, -46, -42.5, -40]))
    return np.column_stack([lon, lat])[random.choice(len(lon), count, False, chance / chance.sum())].round(5)


@cache
def _replies():
    return [json.loads(line) for line in shared("data/gbif/replies.jsonl").read_text(encoding="utf-8").splitlines()]


def recorded_rows():
    return [row for reply in _replies() if "taxonKey=3118771" in reply["url"] for row in reply["body"]["results"]]


def made_up_records(places):
    """Rows with the fields of a recorded one. GBIF gives the newest first, and here they are also the northernmost."""
    dropped = ("classifications", "continent", "stateProvince", "country", "eventDate")
    like = {name: value for name, value in recorded_rows()[0].items() if name not in dropped}
    return [
        like
        | {"key": n, "gbifID": str(n), "species": SPECIES, "scientificName": SPECIES, "countryCode": "BR", "issues": []}
        | {"decimalLongitude": lon, "decimalLatitude": lat, "year": 2025 - 40 * n // len(places)}
        | {"datasetKey": f"00000000-0000-0000-0000-00000000000{n % 3}"}
        for n, (lon, lat) in enumerate(sorted(np.asarray(places).tolist(), key=lambda place: -place[1]))
    ]


def _field(number, payload):
    """Of a protocol buffer."""
    if isinstance(payload, int):
        return _varint(number << 3) + _varint(payload)
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(value):
    return struct.pack("B", value) if value < 128 else struct.pack("B", value & 127 | 128) + _varint(value >> 7)


def _tile(places, zoom, x, y):
    """A vector tile as GBIF makes them: each place at the nearest pixel, with a margin. Empty, it has no bytes."""
    pixels = np.round((places * (1, -1) + (180, 90)) / 180 * 2**zoom * 512).astype(int) - (512 * x, 512 * y)
    counts = Counter(map(tuple, pixels[((pixels >= -64) & (pixels < 576)).all(axis=1)].tolist()))
    totals = sorted(set(counts.values()))
    layer = [_field(15, 2), _field(1, b"occurrence"), _field(3, b"total"), _field(5, 512)]
    layer += [_field(4, _field(4, total)) for total in totals]
    for pixel, total in counts.items():
        move = b"\x09" + b"".join(_varint(2 * step if step >= 0 else -2 * step - 1) for step in pixel)
        layer.append(_field(2, _field(2, b"\0" + _varint(totals.index(total))) + _field(3, 1) + _field(4, move)))
    return _field(3, b"".join(layer)) if counts else b""


@cache
def _world(number, box, cell):
    lon, lat = np.meshgrid(np.arange(box[0], box[2], cell) + cell / 2, np.arange(box[3], box[1], -cell) - cell / 2)
    present = climate(number, lon, lat)
    return present, climate(number, lon, lat, 1.0) - present


def tiff(numbers, warming=0.0, scale=None, offset=0.0, box=(-180, -90, 180, 90), cell=CELL):
    """With a scale, tiled integers as CHELSA's are. Without, strips of decimals as WorldClim's are."""
    values = np.array([now + warming * change for now, change in (_world(number, box, cell) for number in numbers)])
    place = {"transform": (box[0], cell, 0, box[3], 0, -cell)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file.tif"
        if scale is None:
            return write_raster(path, values, nodata=-3.4e38, **place).read_bytes()
        stored, tiled = np.round((values - offset) / scale), ["TILED=YES", "BLOCKXSIZE=64", "BLOCKYSIZE=64"]
        write_raster(path, stored.clip(0, 65535), nodata=None, dtype="uint16", **place)
        scaled = ["-a_scale", str(scale), "-a_offset", str(offset), *(word for each in tiled for word in ("-co", each))]
        gdal.Translate(str(path.with_stem("scaled")), str(path), options=scaled)
        return path.with_stem("scaled").read_bytes()


@cache
def _zipped(resolution):
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
            for number in range(1, 20):
                archive.writestr(f"wc2.1_{resolution}_bio_{number}.tif", tiff([number]))
        file.seek(0)
        return file.read()


def _climate_file(path):
    if found := re.fullmatch(r"/chelsa/bioclim/(bio(\d\d))/1981-2010/CHELSA_\1_1981-2010_V\.2\.1\.tif", path):
        return tiff([int(found[2])], 0, 0.1, -273.15 * (int(found[2]) in TEMPERATURES))
    found = re.fullmatch(r"/chelsa/bioclim/(bio(\d\d))/(.+)/(.+)/(.+)/CHELSA_(.+)_\5_\1_\3_V\.2\.1\.tif", path)
    if found and found[4] in MODELS and found[6] == found[4].lower():  # on another scale than the present's
        return tiff([int(found[2])], warming_of(found[4], found[5], found[3]), 0.05, -100)
    if found := re.fullmatch(r"/worldclim/climate/worldclim/2_1/base/wc2\.1_(10m|5m|2\.5m)_bio\.zip", path):
        return _zipped(found[1])
    if found := re.fullmatch(r"/worldclim/climate/worldclim/2_1/tiles/tile/tile_(\d+)_wc2\.1_30s_bio\.tif", path):
        row, column = divmod(int(found[1]) - 1, 12)
        return tiff(range(1, 20), box=(30 * column - 180, 60 - 30 * row, 30 * column - 150, 90 - 30 * row))
    periods = [f"{year + 1}-{year + 20}" for year in range(2020, 2100, 20)]
    futures = {
        f"/cmip6/{size}/{model}/{ssp}/wc2.1_{size}_bioc_{model}_{ssp}_{period}.tif": (model, ssp, period)
        for size, model, period in product(("10m", "5m", "2.5m", "30s"), MODELS, periods)
        for ssp in ("ssp126", "ssp245", "ssp370", "ssp585")
        if (model, ssp) != ("GFDL-ESM4", "ssp245")
    }
    if path == "/worldclim/cmip6/files.txt":
        return "\n".join(futures).encode()
    future = futures.get(path.removeprefix("/worldclim"))
    return future and tiff(range(1, 20), warming_of(*future))


class StandIn(ThreadingHTTPServer):
    """Change its attributes to change what it serves."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {f"SDM_{name.upper()}_URL": f"{self.url}/{name}" for name in ("gbif", "chelsa", "worldclim")}
        self.environment |= {"SDM_CACHE": str(cache), "no_proxy": "127.0.0.1"}
        self.requests, self.sent = [], 0  # each request's path and query; the bytes of all bodies
        self.records = made_up_records(_drawn(lambda *at: suitability(*at) * effort(*at), 400, 1))
        self.group = _drawn(effort, 5000, 2, (-66, -34, -38, -6))
        self.files = {}  # bytes by path, filled when first asked for
        self.ranges = self.shuffles = True
        # fault(path and query) gives None, "short" to hang up halfway, or a reply: (status, headers, body).
        self.fault = lambda path: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up."""

    def answer(self, path, query):
        """A body, or None where there is no such page."""
        one = {name: values[0] for name, values in query.items()}
        if path.startswith("/gbif") and one.get("checklistKey") != CHECKLIST:
            return None
        if path == "/gbif/v2/species/match":
            return json.dumps(self._match(one["scientificName"])).encode()
        if path == "/gbif/v1/occurrence/search":
            return json.dumps(self._search(one, query.get("geometry", []))).encode()
        if found := re.fullmatch(r"/gbif/v2/map/occurrence/density/(\d+)/(\d+)/(\d+)\.mvt", path):
            if one["taxonKey"] in _TILES:
                return shared(f"data/gbif/tile-{_TILES[one['taxonKey']]}-{'-'.join(found.groups())}.mvt").read_bytes()
            return _tile(self.group, *map(int, found.groups()))
        if path not in self.files:
            self.files[path] = _climate_file(path)
        return self.files[path]

    def _match(self, name):
        def usage(key, name):
            return {"key": key, "name": f"{name} L.", "canonicalName": name, "rank": "SPECIES"}

        if name not in (SPECIES, SYNONYM, RECORDED):
            asked = [(parse_qs(urlsplit(reply["url"]).query).get("scientificName"), reply) for reply in _replies()]
            return next(
                reply["body"] for wanted in (name, "Calopteryx fakeus") for it, reply in asked if it == [wanted]
            )
        lineage = [{"key": title.upper(), "name": title, "rank": rank} for rank, title in _LINEAGE.items()]
        match = {"classification": lineage, "diagnostics": {"matchType": "EXACT"}, "synonym": name == SYNONYM}
        if name == SYNONYM:
            return match | {"usage": usage("OLD", name), "acceptedUsage": usage("FICTA1", SPECIES)}
        return match | {"usage": usage("39N5S" if name == RECORDED else "FICTA1", name)}

    def _search(self, query, geometries):
        rows = {"FICTA1": self.records, "39N5S": recorded_rows()}.get(query["taxonKey"], [])
        if boxes := [ogr.CreateGeometryFromWkt(wkt).GetEnvelope() for wkt in geometries]:
            places = [(row, row["decimalLongitude"], row["decimalLatitude"]) for row in rows]
            rows = [row for row, x, y in places if any(w <= x <= e and s <= y <= n for w, e, s, n in boxes)]
        if "shuffle" in query and self.shuffles:
            rows = [rows[j] for j in np.random.default_rng(list(query["shuffle"].encode())).permutation(len(rows))]
        start, limit = int(query["offset"]), min(300, int(query["limit"]))
        page = {"offset": start, "limit": limit, "endOfRecords": start + limit >= len(rows), "count": len(rows)}
        return page | {"results": rows[start : start + limit]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)  # as a proxy, it is given whole addresses
        server.requests.append(self.path)
        fault = server.fault(self.path)
        status, headers, body = fault if isinstance(fault, tuple) else self._reply(address)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            body = body[: len(body) // 2] if fault == "short" else body
            server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def _reply(self, address):
        body = self.server.answer(address.path, parse_qs(address.query))
        if body is None:
            return 404, {}, b"Not found"
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not span or not self.server.ranges:
            return 200, {"Accept-Ranges": "bytes"} if self.server.ranges else {}, body
        start, end = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
        if start > end:
            return 416, {}, b""
        return 206, {"Content-Range": f"bytes {start}-{end}/{len(body)}"}, body[start : end + 1]

    def log_message(self, *_):
        pass
