"""An install and a home that cannot be written to, as in a cluster's container."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayeshd
from bayeshd.core.scratch import ensure_pytensor_folder


def run_without_caches(code, tmp_path):
    # A home that is a file refuses root too. The locator list stands in for a read-only install.
    home = tmp_path / "home"
    home.touch()
    settings = ("NUMBA_", "PYTENSOR", "XDG_", "MPLCONFIGDIR")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(settings)}
    environment |= {"HOME": str(home), "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def test_kernels_run_uncached(tmp_path):
    code = (
        "from numba.core.caching import NullCache\n"
        "from bayeshd.core.compiled import jit\n"
        "from colorsys import rgb_to_yiq\n"
        "kernel = jit()(rgb_to_yiq)\n"
        "assert kernel(0.0, 0.0, 0.0) == (0, 0, 0) and isinstance(kernel._cache, NullCache)"
    )
    run_without_caches(code, tmp_path)


def test_no_kernel_asks_for_a_cache_by_itself():
    files = Path(bayeshd.__file__).parent.rglob("*.py")
    asking = [file.name for file in files if "cache=True" in file.read_text(encoding="utf-8")]
    assert asking == ["compiled.py"]


@pytest.mark.slow
def test_models_and_plots_load(tmp_path):
    code = (
        "import bayeshd as bhd\n"
        "bhd.sample, bhd.models.poisson_lognormal, bhd.counts.fit_lda, bhd.compare_covariances\n"
        "marks = bhd.datasets.marks().values\n"
        "assert 'data:image' in bhd.compare_means(marks[::2], marks[1::2], rng=0).to_html()"
    )
    run_without_caches(code, tmp_path)


@pytest.mark.parametrize(
    ("writable", "flags", "file", "moved"),
    [
        (False, "floatX=float64", "", True),
        (True, "floatX=float64", "", False),
        (False, "base_compiledir=/scratch", "", False),
        (False, "", "[global]\nbase_compiledir = /scratch", False),
    ],
)
def test_pytensor_is_moved_only_if_it_must_be(writable, flags, file, moved, tmp_path, monkeypatch):
    (tmp_path / "settings").write_text(file)
    monkeypatch.delitem(sys.modules, "pytensor", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path if writable else tmp_path / "settings"))
    monkeypatch.setenv("PYTENSORRC", str(tmp_path / "settings"))
    monkeypatch.setenv("PYTENSOR_FLAGS", flags)
    ensure_pytensor_folder()
    assert os.environ["PYTENSOR_FLAGS"].startswith(flags)
    assert (os.environ["PYTENSOR_FLAGS"] != flags) == moved
