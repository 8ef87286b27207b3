"""SCHEDULER, against a real Dask scheduler and two worker processes on the loopback interface."""

import importlib.util
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from qgis.core import QgsProcessingException

import qgis_sdm as sdm
from qgis_sdm.batch import cluster as engine
from qgis_sdm.batch import workers
from qgis_sdm.batch.cluster import Cluster
from qgis_sdm.batch.species.job import Job
from qgis_sdm.batch.species.run import model_many
from qgis_sdm.core.errors import Cancelled
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.fitting.given import described
from qgis_sdm.geo.borders import borders_file
from support import ROOT, island

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def client():
    """The workers can import `qgis_sdm`, as after pip, but not the plugin."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sys.path", [str(ROOT), *(path for path in sys.path if not os.path.exists(f"{path}/sdm_toolbox"))]
        )
        local = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def inputs(example):
    return island(example) | {"OCCURRENCES": example / "target_group.csv", "BACKGROUND_SIZE": 1000, "FOLDS": 2}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_surveys_and_place_give_the_same_files_on_a_cluster(run, client, inputs, example, tmp_path):
    sites, names = pd.read_csv(example / "survey.csv")[:60], pd.read_csv(inputs["OCCURRENCES"])["species"].unique()
    found = np.random.default_rng(0).integers(2, size=(len(names), len(sites)))
    sites.assign(**dict(zip(names[:5], found, strict=False))).to_csv(tmp_path / "surveys.csv", index=False)
    inputs = inputs | {"SURVEYS": tmp_path / "surveys.csv", "SPATIAL": True, "VALIDATION": "none"}
    run("manyspecies", **inputs, OUTPUT_FOLDER=tmp_path / "here")
    run("manyspecies", **inputs, OUTPUT_FOLDER=tmp_path / "there", SCHEDULER=client.scheduler.address)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_results_equal_the_threaded_runs_though_a_worker_is_killed(run, client, inputs, example, tmp_path):
    assert set(client.run(importlib.util.find_spec, "sdm_toolbox").values()) == {None}
    inputs = inputs | {"STUDY_AREA": example / "expert_range.gpkg", "SITES": example / "survey.csv"}
    pids, finished, killed = client.run(os.getpid), threading.Event(), []

    def kill_a_busy_worker():
        while not finished.wait(0.005):
            busy = [worker for worker, keys in client.processing().items() if any("apply" in key for key in keys)]
            if busy and list((tmp_path / "dask").glob("*.tif")):
                os.kill(pids[busy[0]], 9)
                killed.append(busy[0])
                return

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    try:
        results = run("manyspecies", **inputs, SCHEDULER=client.scheduler.address, OUTPUT_FOLDER=tmp_path / "dask")
    finally:
        finished.set()
        killer.join()
    run("manyspecies", **inputs, OUTPUT_FOLDER=tmp_path / "threads")
    assert killed and killed[0] not in client.nthreads() and results["SPECIES_MODELLED"] >= 6
    assert contents(tmp_path / "dask") == contents(tmp_path / "threads")


def test_tables_in_memory_and_a_shared_network_reach_the_workers(client, tmp_path):
    random = np.random.default_rng(0)
    records = pd.DataFrame({"species": np.repeat([1, 2, 3], 20), "soil": random.choice(["clay", "sand", None], 60)})
    records = records.assign(heat=random.normal(records["species"]), rain=pd.array(random.integers(0, 99, 60), "Int64"))
    options = {"fields": "heat,rain,soil", "method": "auto", "validation": "none", "target_group_background": True}
    sdm.fit_many(records, tmp_path / "dask", scheduler=client.scheduler.address, sites=records, **options)
    sdm.fit_many(records, tmp_path / "threads", sites=records, **options)
    assert contents(tmp_path / "dask") == contents(tmp_path / "threads")


def test_workers_have_the_borders_of_the_run_or_none(client, tmp_path, monkeypatch):
    private, run_tasks = tmp_path / "private.gpkg", Cluster.run_tasks
    private.symlink_to(borders_file())
    monkeypatch.setattr(Cluster, "run_tasks", lambda *given: private.unlink() or run_tasks(*given))
    heat = np.random.default_rng(0).normal(size=20)
    records = pd.DataFrame({"species": "herb", "country": "Peru", "lon": -72 + heat / 9, "lat": -14.1, "heat": heat})
    records.loc[0, "lon"] = 20.5
    options = {"fields": "heat", "method": "mahalanobis", "world_map": private}
    sdm.fit_many(records, tmp_path / "dask", scheduler=client.scheduler.address, **options)
    assert sdm.load(tmp_path / "dask/herb.sdm").ledger.records[0].dropped == {"outside the stated country": 1}
    monkeypatch.undo()
    with pytest.warns(UserWarning, match="not checked against"):  # though the workers could find QGIS's own
        sdm.fit_many(records, tmp_path / "blind", scheduler=client.scheduler.address, **options)
    assert not sdm.load(tmp_path / "blind/herb.sdm").ledger.records[0].dropped


def job_of(inputs, occurrences=None):
    records = occurrences or inputs["OCCURRENCES"]
    return Job(described(sdm.Options, occurrences=records, predictors=inputs["PREDICTORS"], background_size=1000))


def test_cancelling_stops_the_workers(client, inputs, tmp_path):
    feedback = Feedback(is_cancelled=lambda: any(tmp_path.glob("*.tif")))
    with pytest.raises(Cancelled):
        model_many(job_of(inputs), tmp_path, feedback, scheduler=client.scheduler.address)
    while any(client.processing().values()):
        time.sleep(0.05)
    assert len(list(tmp_path.glob("*.tif"))) == 1


@contextmanager
def a_frozen_worker(client):
    client.wait_for_workers(2)
    worker, pid = next(iter(client.run(os.getpid).items()))
    os.kill(pid, signal.SIGSTOP)
    try:
        yield worker
    finally:
        os.kill(pid, signal.SIGCONT)


def test_others_do_a_frozen_workers_species(client, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(workers, "_SILENT_SECONDS", 3)
    end = time.monotonic() + 100
    feedback = Feedback(is_cancelled=lambda: time.monotonic() > end)
    with a_frozen_worker(client) as worker:
        result = model_many(job_of(inputs), tmp_path, feedback, scheduler=client.scheduler.address)
    assert result.modelled == len(list(tmp_path.glob("*.sdm"))) >= 6
    assert any(f"{worker} has stopped answering" in warning for warning in feedback.warnings)


def test_cancelling_does_not_wait_for_a_frozen_worker(client, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_ANSWER_SECONDS", 1000)
    with a_frozen_worker(client), pytest.raises(Cancelled):
        end = time.monotonic() + 1
        feedback = Feedback(is_cancelled=lambda: time.monotonic() > end)
        model_many(job_of(inputs), tmp_path, feedback, scheduler=client.scheduler.address)


def test_an_input_that_the_workers_lack_is_refused_before_any_work(client, inputs, tmp_path):
    """Through /proc/self, one path leads to different files in different processes."""
    with open(inputs["OCCURRENCES"]) as records:
        os.dup2(records.fileno(), 987)
    (tmp_path / "records.csv").symlink_to("/proc/self/fd/987")
    feedback = Feedback(on_info=lambda text: "to do" in text and pytest.fail("The work began."))
    try:
        with pytest.raises(sdm.SdmError, match=r"On the worker .*records\.csv' is not there; share the input files"):
            job = job_of(inputs, tmp_path / "records.csv")
            model_many(job, tmp_path / "out", feedback, scheduler=client.scheduler.address)
    finally:
        os.close(987)


@pytest.mark.parametrize(
    ("scratch", "cause"),
    [
        (r"C:\birds\.sdm\scratch", "is a Windows path"),
        (r"\\server\share\birds\.sdm\scratch", "is a Windows path"),
        ("/unshared/birds/.sdm/scratch", "'/unshared/birds' is not there"),
    ],
)
def test_a_worker_that_joins_later_says_why_it_cannot_use_the_folder(scratch, cause):
    assert cause in engine.run_batch(engine.VERSION, [], scratch, "tasks-0.npz")


def test_workers_must_see_the_same_values(client, inputs, tmp_path):
    records = pd.read_csv(inputs["OCCURRENCES"])
    records.to_csv(path := tmp_path / "records.csv", index=False)
    feedback = Feedback(on_info=lambda text: "to do" in text and records[1:].to_csv(path, index=False))
    with pytest.raises(sdm.SdmError, match="the same files"):
        model_many(job_of(inputs, path), tmp_path / "out", feedback, scheduler=client.scheduler.address)


def test_workers_must_have_the_same_version(client, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "VERSION", "99.0")
    with pytest.raises(sdm.SdmError, match=r"install qgis-sdm 99\.0"):
        model_many(job_of(inputs), tmp_path / "out", Feedback(), scheduler=client.scheduler.address)
    assert not (tmp_path / "out").exists()


def test_an_address_that_is_none_is_refused(run, inputs, tmp_path):
    with pytest.raises(QgsProcessingException, match="No Dask scheduler answers"):
        run("manyspecies", **inputs, SCHEDULER="nonsense://127.0.0.1", OUTPUT_FOLDER=tmp_path)


def test_scenarios_equal_the_threaded_runs(run, client, example, tmp_path):
    today, model = island(example), tmp_path / "model.sdm"
    run("maxent", **today, BACKGROUND_SIZE=1000, FOLDS=2, OUTPUT_MODEL=model)
    rows = [f"{example / 'future' / name}.tif,,warmer," for name in ("temperature", "rainfall")]
    (tmp_path / "table.csv").write_text("\n".join(["file,climate_model,pathway,period", *rows]))
    inputs = {"MODEL": model, "PREDICTORS": today["PREDICTORS"], "SCENARIO_TABLE": tmp_path / "table.csv"}
    inputs |= {"STUDY_AREA": example / "expert_range.gpkg", "DISPERSAL_KM": 10}
    run("scenarios", **inputs, OUTPUT_FOLDER=tmp_path / "threads")
    with distributed.get_task_stream(client) as stream:
        run("scenarios", **inputs, OUTPUT_FOLDER=tmp_path / "dask", SCHEDULER=client.scheduler.address)
    assert any("apply" in task["key"] for task in stream.data)
    for part in ("", "warmer"):
        assert contents(tmp_path / "dask" / part) == contents(tmp_path / "threads" / part) != {}
