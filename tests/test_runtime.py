"""The package under the conditions that break compiled, threaded code."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfield
from nearfield.compute import threads

WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
PROBE = "from nearfield.search.block import *; b = sorted_block(*[np.array(a) for a in ([0], [2], [0, 1], [2., 1.])])"


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def copied_package(tmp_path):
    shutil.copytree(
        Path(nearfield.__file__).parent, tmp_path / "nearfield", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_working_threads():
    code = """
import os, threading, numpy as np, nearfield
X = np.random.default_rng(0).normal(size=(50_000, 3))
def scores():
    return nearfield.LocalOutlierFactor(n_jobs=2).fit(X).outlier_scores_
expected = scores()
if os.fork() == 0:
    os._exit(int(not (np.array_equal(scores(), expected) and threading.active_count() > 1)))
print(os.wait()[1])
"""
    assert python(code) == "0"


def test_many_threads_share_one_model():
    X = np.random.default_rng(0).normal(size=(20_000, 12))
    model = nearfield.NearestNeighbors(n_jobs=2).fit(X)
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda part: model.kneighbors(part)[1], np.split(X, 16)))
    assert_array_equal(np.vstack(parts), model.kneighbors(X)[1])


def test_no_writable_cache_folder(copied_package):
    # A file where each folder should be stops root too, which permissions would not.
    blocker = copied_package / "blocker"
    for path in [blocker, *(init.parent / "__pycache__" for init in copied_package.rglob("__init__.py"))]:
        path.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    code = f"{PROBE}; print(b.rows, sort_lists.stats.cache_path)"
    assert python(code, PYTHONPATH=str(copied_package), **places) == "[1 0] None"


def test_the_cache_is_used_until_any_kernel_source_changes(copied_package):
    def hits():
        return python(f"{PROBE}; print(len(sort_lists.stats.cache_hits))", PYTHONPATH=str(copied_package))

    assert [hits(), hits()] == ["0", "1"]
    with (copied_package / "nearfield/compute/simd.py").open("a") as file:
        file.write("# edited\n")
    assert hits() == "0"


def test_an_interrupt_reaches_the_caller_and_stops_the_helpers():
    started, stopped = threading.Event(), threading.Event()

    def work(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            signal.raise_signal(signal.SIGINT)
        try:
            started.set()
            while not stopped.wait(0.001):
                threads.checkpoint()
        finally:
            stopped.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.run(work, range(1000), 2)
        assert stopped.wait(30)
    finally:
        stopped.set()
        signal.signal(signal.SIGINT, previous)
    assert threads.run(abs, [-1, -2, 3], 2) == [1, 2, 3]


def test_thread_counts(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [threads.thread_count(n) for n in (None, 5, -1000)] == [1, 5, 1]
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert threads.thread_count(None) == threads.thread_count(-1)


def test_importing_the_package_loads_nothing_heavy():
    assert python("import sys, nearfield; print({'numba', 'sklearn', 'pandas'} & set(sys.modules))") == "set()"


def test_a_command_imports_only_what_it_uses():
    code = f"""
import sys
from nearfield.cli import main
sys.argv[1:] = ["outliers", {str(WINE)!r}, "--json"]
try:
    main()
except SystemExit:
    pass
heavy = "scipy.stats._stats_py", "scipy.optimize._minimize", "sklearn.pipeline", "plotly", "dask"
print([name for name in heavy if name in sys.modules])
from scipy.stats import rankdata
import scipy.optimize
print(rankdata([5, 1]), scipy.optimize.brentq(lambda x: x - 1, 0, 3))
"""
    assert python(code).splitlines()[-2:] == ["[]", "[2. 1.] 1.0"]


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    command = [sys.executable, "-m", "nearfield", "neighbors", WINE, "--json"]
    runs = [
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True) for _ in "12"
    ]
    assert [done.stderr.count(b"Compiling") for done in runs] == [1, 0] and runs[0].stdout == runs[1].stdout != b""


def test_after_warmup_no_job_needs_another_kernel():
    code = f"""
import nearfield, numba.core.dispatcher, gc
def signatures():
    kernels = [each for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher)]
    return {{(each.__name__, own) for each in kernels if each.targetoptions.get("nogil") for own in each.signatures}}
nearfield.jobs.warmup()
known, folder = signatures(), {str(WINE.parent)!r} + "/"
for job in ("outliers", "cluster", "neighbors"):
    getattr(nearfield.jobs, job)(folder + "orders.csv")
nearfield.jobs.classify(folder + "wine.csv", "cultivar")
nearfield.jobs.regress(folder + "wine.csv", "alcohol")
nearfield.jobs.recommend(folder + "ratings.csv")
nearfield.jobs.forecast(folder + "visits.csv")
nearfield.jobs.qlearn(folder + "rooms.csv", goals=[5])
print(len(known) > 100, [name for name, _ in signatures() - known])
"""
    assert python(code) == "True []"
