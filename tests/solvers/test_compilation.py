"""What gets imported and compiled is state of the process, so each test starts its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import koopspace

PRELUDE = """
import sys
import numpy as np
from koopspace import solvers
cost, mass, offsets = 1 + np.eye(5)[::-1], np.sqrt(np.arange(1.0, 6)), np.array([0, 5])
tile = cost, offsets, offsets, np.ones(5), np.ones(5)
"""
COMPILED_RUN = "assert solvers.optimal_values(*tile, compiled=True).item() == 1.0\n"


def run(code, cwd=None, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_small_jobs_import_no_solver():
    run("""
solvers.solve(cost, mass, mass)
solvers.optimal_value(cost, mass, mass)
solvers.optimal_value(cost, np.ones(5), np.ones(5))
solvers.optimal_values(*tile, compiled=False)
solvers.optimal_plans(*tile, compiled=False)
assert not solvers.worth_compiling(100, 8, 8)
assert solvers.worth_compiling(100_000, 8, 8) and solvers.worth_compiling(1, 500, 500)
assert not {"numba", "ot", "scipy.optimize"} & set(sys.modules)
""")


def test_an_assignment_has_one_value_before_and_after_scipy_is_loaded():
    run("""
rng = np.random.default_rng(0)
shapes = [(1, 1), (2, 4), (6, 4), (8, 8), (20, 20)] * 4
costs = [rng.random(shape) for shape in shapes] + [rng.integers(3, size=s) / 4 for s in shapes]
def values():
    return [solvers.optimal_value(c, np.ones(len(c)), np.ones(c.shape[1])) for c in costs]
before = values()
assert "scipy.optimize" not in sys.modules
import scipy.optimize
assert values() == before
""")


def test_a_long_loop_of_small_assignments_loads_scipy_and_not_numba():
    run("""
for _ in range(200_000):
    solvers.optimal_value(cost, np.ones(5), np.ones(5))
    if "scipy.optimize" in sys.modules:
        break
assert "scipy.optimize" in sys.modules and "numba" not in sys.modules
""")


def test_a_long_loop_of_small_jobs_gets_compiled():
    run("""
for _ in range(200_000):
    solvers.solve(cost, mass, mass[::-1])
    if "numba" in sys.modules:
        break
assert "numba" in sys.modules and solvers.worth_compiling(1, 2, 2)
""")


def test_a_job_loads_numba_only_if_its_own_problems_are_slow_without():
    run("""
solvers.optimal_values(*tile, job=100_000)
assert "numba" not in sys.modules
solvers.optimal_values(*tile[:3], mass, mass, job=100_000)
assert "numba" in sys.modules
""")


def test_a_long_loop_of_small_matchings_gets_compiled():
    run("""
for _ in range(200_000):
    solvers.optimal_values(*tile)
    if "numba" in sys.modules:
        break
assert "numba" in sys.modules
""")


def test_compiled_code_is_read_from_disk_by_the_next_process():
    run(COMPILED_RUN)
    log = run(COMPILED_RUN, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


def test_an_install_with_nowhere_to_cache_still_compiles(tmp_path):
    package = tmp_path / "koopspace"
    source = Path(koopspace.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Root ignores permission bits, but nobody can make a directory where a file stands.
    blocked = package / "solvers" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    log = run(
        COMPILED_RUN + "print(solvers.__file__)", cwd=tmp_path, NUMBA_DEBUG_CACHE="1", **homes
    )
    assert str(package) in log
    assert "data saved" not in log
