"""Layers of many ragged polygons over the example island. Each is written once, and comes with its faults."""

import numpy as np
from harness import DATA
from osgeo import ogr, osr

from qgis_sdm.geo.crs import spatial_reference
from qgis_sdm.geo.shapes import polygon

ISLAND_CRS = "EPSG:32728"
_CORNER, _SIDES = np.array([300_000, 6_300_000]), np.array([400_000, 300_000])


def layer(kind, count, crs=ISLAND_CRS):
    """The path of a GeoPackage of about `count` features. `kind` is `regions`, `patches` or `reserves`."""
    path = DATA / f"{kind.__name__}_{count}_{crs.replace(':', '')}.gpkg"
    if not path.exists():
        _write(partial := path.with_suffix(".partial.gpkg"), kind(count, np.random.default_rng(0)), crs)
        partial.replace(path)
    return path


def regions(count, random):
    """A tiling like that of catchments: neighbours share ragged borders, and one region in 20 has an exclave."""
    columns = round(np.sqrt(count * 4 / 3))
    rows = count // columns
    nodes = np.stack(np.meshgrid(range(columns + 1), range(rows + 1)), axis=-1)
    nodes = _CORNER + (nodes + random.uniform(-0.2, 0.2, nodes.shape)) * _SIDES / (columns, rows)
    north = [_border(nodes[0, j], nodes[0, j + 1], random) for j in range(columns)]
    for i in range(rows):
        south, north = north, [_border(nodes[i + 1, j], nodes[i + 1, j + 1], random) for j in range(columns)]
        sides = [_border(nodes[i, j], nodes[i + 1, j], random) for j in range(columns + 1)]
        rings = [np.vstack([south[j], sides[j + 1][1:], north[j][-2::-1], sides[j][-2::-1]]) for j in range(columns)]
        for j in range(0, columns, 20):
            some = [polygon(_sometimes_twisted(ring, random)) for ring in rings[j : j + 20]]
            yield [some[0], *some[2:3]], {}
            yield from (([shape], {}) for shape in some[1:2] + some[3:])


def patches(count, random):
    """A fragmented range, which covers about a third of the map."""
    for shapes in _blobs(count, 0.4, random):
        yield shapes, {}


def reserves(count, random):
    """Protected areas as in the WDPA: mostly small, often overlapping, with its columns of text."""
    for number, shapes in enumerate(_blobs(count, 0.25, random)):
        status = "Proposed" if number % 50 == 7 else "Designated"
        names = {name: f"{name} of site {number}" for name in ("NAME", "ORIG_NAME", "MANG_AUTH", "MANG_PLAN")}
        yield shapes, names | {"STATUS": status, "DESIG_ENG": "Nature Reserve"}


def _border(start, end, random):
    along = np.linspace(0, 1, random.integers(8, 60))[:, None]
    walk = np.cumsum(random.normal(size=along.shape), axis=0) / np.sqrt(len(along))
    across = 0.15 * np.sin(np.pi * along) * walk * ((end - start)[::-1] * (1, -1))
    return np.vstack([start, (start + along * (end - start) + across)[1:-1], end])


def _blobs(count, cover, random):
    """The polygons of each feature. Together, and counting overlaps twice, they have this share of the map's area."""
    radii = random.lognormal(0, 0.9, count)
    radii *= np.sqrt(cover * _SIDES.prod() / (np.pi * np.square(radii).sum()))
    for radius in radii:
        centre = _CORNER + random.random(2) * _SIDES
        islets = [
            _blob(centre + (k + 2) * radius, radius / 3, random) for k in range(3 if random.random() < 0.1 else 0)
        ]
        yield [_blob(centre, radius, random), *islets]


def _blob(centre, radius, random):
    angles = np.linspace(0, 2 * np.pi, int(np.clip(random.lognormal(4.6, 0.8), 20, 900)))
    walk = np.cumsum(random.normal(size=len(angles))) / np.sqrt(len(angles))
    reach = radius * np.exp(0.6 * (walk - np.linspace(walk[0], walk[-1], len(walk))))
    ring = centre + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return polygon(_sometimes_twisted(np.vstack([ring[:-1], ring[:1]]), random))


def _sometimes_twisted(ring, random):
    """One ring in 50 has two vertices exchanged, which mostly makes it cross itself."""
    return ring[[0, 1, 2, 5, 4, 3, *range(6, len(ring))]] if random.random() < 0.02 else ring


def _write(path, features, crs):
    store = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    written = store.CreateLayer("polygons", spatial_reference(crs), ogr.wkbMultiPolygon)
    converter = osr.CoordinateTransformation(spatial_reference(ISLAND_CRS), spatial_reference(crs))
    written.StartTransaction()
    for shapes, fields in features:
        if not written.GetLayerDefn().GetFieldCount():
            written.CreateFields([ogr.FieldDefn(name) for name in fields])
        feature, whole = ogr.Feature(written.GetLayerDefn()), ogr.Geometry(ogr.wkbMultiPolygon)
        for shape in shapes:
            whole.AddGeometry(shape)
        whole.Transform(converter)
        feature.SetGeometry(whole)
        for name, value in fields.items():
            feature[name] = value
        written.CreateFeature(feature)
    written.CommitTransaction()
