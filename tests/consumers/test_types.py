"""The built wheel, as mypy and pyright see it from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PROGRAMS = [HERE / "accepted.py", HERE / "rejected.py", ROOT / "docs/examples/typed_integration.py"]
EXPECTED = {
    ("rejected.py", number)
    for number, line in enumerate(PROGRAMS[1].read_text().splitlines(), 1)
    if line.endswith("# rejected")
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run a module in a folder that holds the programs, with the wheel first on the path."""
    folder, site = tmp_path_factory.mktemp("consumer"), tmp_path_factory.mktemp("site")

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )

    run("build", "--wheel", "--no-isolation", "--outdir", site, ROOT).check_returncode()
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        assert "koopspace/py.typed" in wheel.namelist()
        wheel.extractall(site)
    description = next(site.glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    assert "`docs/tutorial.md`" in description
    assert not re.search(r"\]\((?!https://)", description)  # an index has no relative links
    for program in PROGRAMS:
        shutil.copy(program, folder)
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    return run


def test_the_accepted_program_runs(run):
    result = run("accepted")
    assert result.returncode == 0, result.stderr


def test_mypy_rejects_the_mistakes_and_nothing_else(run):
    report = run("mypy", "--strict", *(program.name for program in PROGRAMS)).stdout
    found = re.findall(r"^(\S+):(\d+): error", report, re.MULTILINE)
    assert {(name, int(line)) for name, line in found} == EXPECTED, report


def test_pyright_rejects_the_mistakes_and_nothing_else(run):
    names = [program.name for program in PROGRAMS[:2]]  # Matplotlib is not strictly typed
    report = run("pyright", "--pythonpath", sys.executable, "--outputjson", *names).stdout
    problems = json.loads(report)["generalDiagnostics"]
    found = {(Path(p["file"]).name, p["range"]["start"]["line"] + 1) for p in problems}
    assert found == EXPECTED, report


def test_every_public_name_has_a_known_type(run):
    report = run("pyright", "--verifytypes", "koopspace", "--ignoreexternal").stdout
    assert "Type completeness score: 100%" in report, report
    assert "error" not in report.replace("koopspace.errors", ""), report
