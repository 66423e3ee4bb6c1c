"""`nox` runs lint, types, tests and the manual's build; `nox --list` shows the other sessions."""

from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests", "docs"]

PROJECT = nox.project.load_toml("pyproject.toml")
EXTRAS = ".[learn,plot,progress,testing]"
TORCH = "torch==2.13.0"
NEWEST_PYTHON = nox.project.python_versions(PROJECT)[-1]
OLDEST_PYTHON = nox.project.python_versions(PROJECT)[0]
QUICK = "not slow and not torch and not jax"
# Other versions run the quick tests with fewer examples, and without the type checkers or the
# longest studies, whose code the rest call too. In full, CI would take over 20 minutes.
STUDIES = (
    "barycenters/test_cases.py",
    "barycenters/test_optimality.py",
    "consumers",
    "estimators/test_cases.py",
    "estimators/test_invariance.py",
    "estimators/test_laws.py",
    "estimators/test_trust.py",
    "learn/test_dictionary.py",
    "monitor/test_baseline.py",
    "monitor/test_change_points.py",
    "test_examples.py",
    "testing/test_checks.py",
    "testing/test_faults.py",
)
BRIEF = "-m", QUICK, "--hypothesis-profile=brief", *(f"--ignore=tests/{x}" for x in STUDIES)
USES = {
    "jax": "import koopspace.interop.jax",
    "learn": "import koopspace.learn",
    "plot": "import koopspace.plot",
    "progress": "import koopspace as ks; ks.SGOT().pairwise([], progress=True)",
    "testing": "import koopspace.testing",
    "torch": "import koopspace.interop.torch",
}
# The tests run in parallel already, and BLAS threads would only compete with them.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def install(session: nox.Session, *groups: str) -> None:
    """Install the library with its light extras, and these dependency groups."""
    session.install("-e", EXTRAS, *nox.project.dependency_groups(PROJECT, *groups))


def pytest(session: nox.Session, *arguments: str) -> None:
    """Run pytest on every core."""
    session.run("pytest", "-n", "auto", *arguments, *session.posargs, env=ONE_THREAD)


@nox.session
def lint(session: nox.Session) -> None:
    """Ruff on everything, and the layers of imports."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """`mypy --strict` on the source. The `torch` and `jax` sessions check their own parts."""
    install(session, "types")
    session.run("mypy", "--exclude", "koopspace/interop/(torch|jax)/")


@nox.session
def tests(session: nox.Session) -> None:
    """The quick tests, the manual's examples, and the built wheel as others would use it."""
    install(session, "tests", "types")
    pytest(session, "-m", QUICK)


@nox.session(python=NEWEST_PYTHON)
def newest(session: nox.Session) -> None:
    """The quick tests on the newest Python that we support, which gets the newest NumPy."""
    install(session, "tests")
    pytest(session, *BRIEF)


@nox.session(python=OLDEST_PYTHON, venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """The quick tests on the oldest Python, with each dependency at its lowest declared version."""
    tools = nox.project.dependency_groups(PROJECT, "tests")
    session.install("--resolution=lowest-direct", "-e", EXTRAS, *tools)
    pytest(session, *BRIEF)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into `site/`, with warnings as errors."""
    install(session, "docs")
    session.run("mkdocs", "build", "--strict", env={"NO_MKDOCS_2_WARNING": "1"})


@nox.session(venv_backend="venv")
def torch(session: nox.Session) -> None:
    """The types and tests that need PyTorch, on the CPU. `-- -m torch` adds the slow ones."""
    session.install(TORCH)
    install(session, "tests", "types")
    session.run("mypy", "koopspace/interop/torch")
    pytest(session, "-m", "torch and not slow")


@nox.session
def jax(session: nox.Session) -> None:
    """The types and tests that need JAX, on the CPU. `-- -m jax` adds the slow ones."""
    session.install("-e", ".[jax]")
    install(session, "tests", "types")
    session.run("mypy", "koopspace/interop/jax")
    pytest(session, "-m", "jax and not slow")


@nox.session(python=[OLDEST_PYTHON, NEWEST_PYTHON])
@nox.parametrize("source", ["wheel", "git"])
def fresh(session: nox.Session, source: str) -> None:
    """Install as a new user would, with no extra and then with each, outside the checkout."""
    root, folder = Path.cwd(), Path(session.create_tmp()).resolve()
    location = f"git+{root.as_uri()}"
    if source == "wheel":
        session.run("uv", "build", "-q", "--wheel", "--out-dir", folder, external=True)
        location = next(folder.glob("*.whl")).as_uri()
    session.chdir(folder)
    session.install(f"koopspace @ {location}")
    session.run("python", root / "docs/examples/quickstart.py")
    session.run("python", "-c", "import koopspace.interop, koopspace.storage")
    for extra, use in USES.items():
        output = session.run("python", "-c", use, success_codes=[1], silent=True)
        if f"koopspace[{extra}]" not in str(output):
            session.error(f"the error for the missing extra {extra} does not name it:\n{output}")
        if extra not in ("jax", "torch"):  # their own sessions install them
            session.install(f"koopspace[{extra}] @ {location}")
            session.run("python", "-c", use)


@nox.session
def slow(session: nox.Session) -> None:
    """The long tests, and 10,000 examples for each law."""
    install(session, "tests")
    pytest(session, "-m", "slow and not torch and not jax")
    laws = map(str, sorted(Path("tests").glob("*/test_laws.py")))
    pytest(session, "--hypothesis-profile=slow", *laws)


@nox.session(venv_backend="venv")
def benchmarks(session: nox.Session) -> None:
    """Timings beside POT, kooplearn, PyDMD and aeon. `-- pairwise` runs one file."""
    session.install(TORCH, "jax")
    install(session, "benchmarks")
    session.run("python", "-m", "tests.benchmarks", *session.posargs)
