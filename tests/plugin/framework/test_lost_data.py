"""Full disks, files cut short and killed runs lose nothing, and pass nothing broken off as whole."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from scipy.io import netcdf_file

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.sources import RasterSource
from qgis_sdm.core.staging import Staging
from qgis_sdm.geo.grid import Window
from qgis_sdm.rasters.files import open_bands
from qgis_sdm.rasters.formats import FORMATS
from support import ROOT, island, write_raster

VECTORS = ["gpkg", "shp", "csv", "xlsx", "ods", "geojson", "geojsonl", "fgb", "gdb", "gml", "kml", "sqlite", "tab"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outcome(write, limit):
    """What `write` raises where no file may pass this size. A child does it, as the limit holds for a whole process."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            sys.unraisablehook = lambda _: os.write(writing, b"A traceback was printed. ")
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            write()
        except BaseException as error:  # noqa: BLE001
            os.write(writing, f"{type(error).__name__}: {error}".encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        said = pipe.read()
    assert os.waitpid(child, 0)[1] == 0
    return said


def check_every_shortage(write, folder):
    write()
    before = files_in(folder)
    largest = max(map(len, before.values()))
    for limit in (largest // 2, largest - 40):
        said = outcome(write, limit)
        assert said.startswith("QgsProcessingException"), (limit, said)
        assert "disk has room" in said
        assert files_in(folder) == before


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """A forked child lacks its parent's other threads."""
    monkeypatch.setenv("SDM_THREADS", "1")


@pytest.fixture(scope="module")
def model(run, example, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.sdm"
    return run("maxent", **island(example), BACKGROUND_SIZE=300, VALIDATION="none", OUTPUT_MODEL=path)["OUTPUT_MODEL"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_map_without_room_fails_and_keeps_the_old_one(run, example, model, tmp_path, suffix):
    inputs = {"MODEL": model, "PREDICTORS": island(example)["PREDICTORS"], "OUTPUT": tmp_path / f"map{suffix}"}
    check_every_shortage(lambda: run("predict", **inputs), tmp_path)


@pytest.mark.parametrize("suffix", VECTORS)
def test_points_without_room_fail_and_keep_the_old_ones(run, example, tmp_path, suffix):
    inputs = {"INPUT": example / "occurrences.csv", "DISTANCE_KM": 10}
    name = os.getpid if suffix == "gdb" else lambda: "points"  # a geodatabase is a folder, and is never replaced
    check_every_shortage(lambda: run("thin", **inputs, OUTPUT=tmp_path / f"{name()}.{suffix}"), tmp_path)


@pytest.mark.parametrize("output", ["OUTPUT_MODEL", "OUTPUT_LAMBDAS", "OUTPUT_REPORT"])
def test_a_model_or_report_without_room_fails_and_keeps_the_old_one(run, model, tmp_path, output):
    algorithm = "report" if output == "OUTPUT_REPORT" else "exportmodel"
    check_every_shortage(lambda: run(algorithm, MODEL=model, **{output: tmp_path / "out"}), tmp_path)


@pytest.mark.parametrize("suffix", ["tif", "asc", "bil"])
def test_a_side_file_or_style_without_room_fails_too(run, tmp_path, suffix):
    tiny = write_raster(tmp_path / "in" / "tiny.tif", np.eye(2))
    (out := tmp_path / "out").mkdir()
    check_every_shortage(lambda: run("threshold", INPUT=tiny, RULE="value", VALUE=0.5, OUTPUT=out / f"a.{suffix}"), out)


def read(path):
    band = open_bands(RasterSource(str(path)))[-1]
    values = np.empty((band.raster.grid.height, band.raster.grid.width), np.float32)
    band.raster.read(Window(0, 0, *values.shape), [band], [values])
    return values


@pytest.mark.parametrize(
    ("driver", "suffix", "options"),
    [
        *(("netCDF", "nc", [f"FORMAT={kind}"]) for kind in ("NC", "NC2", "NC4")),
        ("ENVI", "dat", []),
        ("EHdr", "bil", []),
        ("SAGA", "sdat", []),
        ("HFA", "img", []),
        ("HFA", "img", ["COMPRESSED=YES"]),
        ("RRASTER", "grd", []),
        ("AAIGrid", "asc", []),
        ("GTiff", "tif", []),
        ("GPKG", "gpkg", []),
        ("PCRaster", "map", ["PCRASTER_VALUESCALE=VS_SCALAR"]),
    ],
)
def test_a_raster_cut_short_is_refused(tmp_path, driver, suffix, options):
    values = np.random.default_rng(0).uniform(1, 9, (60, 80)).astype(np.float32)
    source, path = gdal.Open(str(write_raster(tmp_path / "in" / "a.tif", values))), tmp_path / f"a.{suffix}"
    gdal.GetDriverByName(driver).CreateCopy(str(path), source, options=options)
    gdal.BuildVRT(str(tmp_path / "a.vrt"), [str(path)])
    assert read(path) == pytest.approx(values)
    data = max(tmp_path.glob("a.*"), key=os.path.getsize)
    os.truncate(data, int(0.9 * data.stat().st_size))
    with pytest.raises(SdmError, match="incomplete"):
        read(path)
    if driver in ("netCDF", "ENVI"):
        with pytest.raises(SdmError, match="incomplete"):
            read(tmp_path / "a.vrt")


@pytest.mark.parametrize("variables", [1, 2])
def test_a_netcdf_time_series_is_whole_only_with_its_last_value(tmp_path, variables):
    with netcdf_file(path := tmp_path / "series.nc", "w") as file:
        file.createDimension("time", None)
        for name, units in (("lat", "degrees_north"), ("lon", "degrees_east")):
            file.createDimension(name, 3)
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = [1, 2, 3], units
        for number in range(variables):
            file.createVariable(f"rain{number}", "h", ("time", "lat", "lon"))[:4] = np.full((4, 3, 3), 7)
    assert (read(path) == 7).all()
    os.truncate(path, path.stat().st_size - 3)
    with pytest.raises(SdmError, match="is incomplete: it has"):
        read(path)


@contextmanager
def writing_to(path):
    """Another process, halfway through an output. It is killed at the end."""
    script = (
        "import sys; from qgis_sdm.core.staging import Staging; staging = Staging(); "
        "staging.file(sys.argv[1]).write_text('secret'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        yield
        process.send_signal(signal.SIGKILL)


def save(path):
    with Staging() as staging:
        staging.file(path).write_text("done")


def test_staging_is_private_and_cleared_once_its_run_is_dead(tmp_path):
    with writing_to(tmp_path / "model.sdm"):
        (theirs,) = tmp_path.iterdir()
        assert stat.S_IMODE(theirs.stat().st_mode) == 0o700
        save(tmp_path / "other.sdm")
        assert [path.read_text() for path in theirs.rglob("model.sdm")] == ["secret"]
    with Staging() as ours:
        ours.file(tmp_path / "first.sdm").write_text("done")
        save(tmp_path / "other.sdm")  # as another task of the same QGIS would
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.sdm", "other.sdm"]


def test_results_take_their_folders_group_and_the_usual_permissions(tmp_path):
    groups = [4321] if os.geteuid() == 0 else [group for group in os.getgroups() if group != os.getegid()]
    if not groups:
        pytest.skip("needs a second group")
    shutil.chown(tmp_path, group=groups[0])
    tmp_path.chmod(0o2770)
    save(tmp_path / "result")
    (tmp_path / "plain").touch()
    result, plain = ((tmp_path / name).stat() for name in ("result", "plain"))
    assert (result.st_gid, result.st_mode) == (groups[0], plain.st_mode)


def test_many_species_stop_when_a_map_has_no_room(run, example, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("sdm_toolbox.qgis_sdm.rasters.writer.require_room", full)
    quick = {"METHOD": "maxent", "BACKGROUND_SIZE": 300, "VALIDATION": "none", "SPECIES_FIELD": "species"}
    with pytest.raises(QgsProcessingException, match="disk has room"):
        run("manyspecies", **island(example), **quick, OUTPUT_FOLDER=tmp_path)
