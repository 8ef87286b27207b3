"""What a run changes in the process, and what it says of packages that it cannot import."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from qgis_sdm.core.errors import SdmError
from qgis_sdm.core.packages import explained_imports, require
from support import ROOT


def printed(script, **env):
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=os.environ | env))


def test_every_blas_keeps_to_one_thread_until_the_last_run_ends():
    """threadpoolctl is only the judge: the runs start without it, and before SciPy is imported."""
    script = """
import json, sys
from threadpoolctl import threadpool_info
sys.modules["threadpoolctl"] = None
from qgis_sdm.core.threads import single_threaded_blas
def threads():
    return sorted({each["num_threads"] for each in threadpool_info() if each["internal_api"] == "openblas"})
first, second = single_threaded_blas(), single_threaded_blas()
first.__enter__(), second.__enter__()
assert "scipy" not in sys.modules
import scipy.linalg
seen = [threads()]
for run in (first, second):
    run.__exit__(None, None, None)
    seen.append(threads())
print(json.dumps(seen))
"""
    if os.cpu_count() < 2:
        pytest.skip("OpenBLAS takes one thread anyway")
    assert printed(script, OPENBLAS_NUM_THREADS="2") == [[1], [1], [2]]


def test_the_install_hint_cannot_replace_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(SdmError, match=f"'python -m pip install scikit-learn numpy=={np.__version__}'"):
        require("The forest", "scipy", "sklearn")


def test_a_broken_package_is_named_but_our_own_fault_is_not_disguised(monkeypatch, tmp_path):
    (tmp_path / "jinja2.py").write_text("import a_package_that_it_needs")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "jinja2", raising=False)
    with pytest.raises(SdmError, match=r"jinja2, which is installed but does not load.*it_needs"), explained_imports():
        import jinja2  # noqa: F401
    with pytest.raises(ImportError), explained_imports():
        import qgis_sdm.misspelt  # noqa: F401
