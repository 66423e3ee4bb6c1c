"""Every script in docs/examples runs with no arguments, and shows what it says it shows."""

import contextlib
import csv
import io
import runpy
from functools import cache
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import assert_within_errors
from tests.test_docs import framework_marks

DOCS = Path(__file__).parent.parent / "docs"
SCRIPTS = sorted((DOCS / "examples").glob("*.py"))


def draws(script):
    return "savefig" in script.read_text(encoding="utf-8")


def with_marks(script):
    marks = [pytest.mark.slow] if script.stem == "wakes" else []
    marks += framework_marks(script.read_text(encoding="utf-8"))
    return pytest.param(script, id=script.stem, marks=marks)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def run(folder):
    """Run a script, once, and return its variables with what it printed."""

    @cache
    def variables(name):
        script = str(DOCS / "examples" / f"{name}.py")
        with contextlib.chdir(folder), plt.rc_context(), mock.patch("sys.argv", [script]):
            with contextlib.redirect_stdout(io.StringIO()) as output:
                names = runpy.run_path(script, run_name="__main__")
            plt.close("all")
        return names | {"printed": output.getvalue()}

    return variables


@pytest.mark.parametrize("script", [with_marks(script) for script in SCRIPTS])
def test_a_script_runs_and_draws_or_prints(script, run, folder):
    assert run(script.stem)["printed"] or draws(script)
    if draws(script):
        assert plt.imread(folder / f"{script.stem}.png")[..., :3].std() > 0.01


def test_the_gallery_shows_every_script_with_a_small_picture():
    gallery = (DOCS / "examples.md").read_text(encoding="utf-8")
    for script in SCRIPTS:
        assert f"(examples/{script.name})" in gallery
    for script in filter(draws, SCRIPTS):
        assert f"(images/{script.stem}.png)" in gallery
        assert (DOCS / "images" / f"{script.stem}.png").stat().st_size < 80_000


def test_the_modal_analysis_finds_the_chain_within_its_errors(run):
    example = run("modal_analysis")
    assert_within_errors(example["model"], example["chain"].eigenvalues())


@pytest.mark.parametrize(
    ("columns", "layout", "options"),
    [
        (["left", "right"], {}, "--dt 0.05"),
        (["time", "left", "right"], {"sep": ";", "decimal": ","}, "--sep ; --decimal ,"),
        (["date", "left", "right", "note"], {}, "--dates date --columns left right"),
        (["ms", "left", "right"], {}, "--clock ms --unit ms"),
        (["left"], {"quoting": csv.QUOTE_NONE, "na_rep": " "}, "--dt 0.05"),
    ],
    ids=["no clock", "seconds", "dates", "milliseconds", "blank lines"],
)
def test_the_tutorial_reads_a_readers_file_with_a_gap(
    columns, layout, options, tmp_path, monkeypatch
):
    x = ks.datasets.Oscillators([3.0], decay_rates=0.5, diffusion=1.0).sample(100, dt=0.05)
    x[700:720] = np.nan
    frame = pd.DataFrame(x, columns=["left", "right"]).assign(
        time=0.05 * np.arange(len(x)),
        date=pd.date_range("2024-03-01", periods=len(x), freq="50ms"),
        ms=50 * np.arange(len(x)),
        note="calm",
    )
    monkeypatch.chdir(tmp_path)
    frame[columns].to_csv("own.csv", index=False, **layout)
    monkeypatch.setattr("sys.argv", ["tutorial.py", "own.csv", *options.split()])
    names = runpy.run_path(str(DOCS / "examples" / "tutorial.py"), run_name="__main__")
    plt.close("all")
    assert_allclose(np.abs(names["mean"].spectrum().frequencies), [3, 3], atol=0.05)
    assert len(names["x"]) == len(x)
    assert not names["floor"].is_significant(names["plan"].distance)


def test_the_atoms_are_the_true_modes_and_the_middle_tone_is_split(run):
    example = run("atoms")
    for operator, (system, _) in zip(
        example["operators"], example["SYSTEMS"].values(), strict=True
    ):
        assert_allclose(
            np.sort(operator.spectrum().eigenvalues), np.sort(system.eigenvalues()), atol=0.02
        )
    moves = {
        (round(move.source.frequency, 1), round(move.target.frequency, 1)): move.mass
        for move in example["plan"].moves
        if move.source.frequency > 0
    }
    expected = {(0.4, 0.7): 1 / 6, (1.2, 0.7): 1 / 12, (1.2, 1.9): 1 / 12, (2.3, 1.9): 1 / 6}
    assert moves == pytest.approx(expected)


@pytest.mark.parametrize("change", [0, 1], ids=["frequency", "damping"])
def test_sgot_rises_steadily_when_the_system_changes(run, change):
    curve = run("controlled_changes")["distances"]["SGOT"][change]
    steps = np.diff(curve)
    assert curve[0] < 0.01 * curve[-1]
    assert steps.mean() / 2 < steps.min() <= steps.max() < 2 * steps.mean()


def test_sgot_stays_flat_when_only_the_sampling_rate_changes(run):
    frequency, damping, rate = run("controlled_changes")["distances"]["SGOT"]
    assert rate.max() < 0.05 * min(frequency[1], damping[1])


def test_every_baseline_that_sees_shapes_stops_rising_with_frequency(run):
    distances = run("controlled_changes")["distances"]
    rising = {
        name.split()[0] for name, curves in distances.items() if (np.diff(curves[0]) > 0).all()
    }
    assert len(distances) == 6
    assert rising == {"SGOT", "SOT"}


def test_a_rotating_mode_follows_the_four_closed_forms(run):
    example = run("rotating_mode")
    cosine = np.cos(example["angles"]) ** 2
    theta = np.arccos(cosine)
    martin = np.sqrt(-np.log(np.maximum(cosine**2, 1e-12)))
    expected = [np.sin(theta), 2 * np.sin(theta / 2), theta, martin]
    assert_allclose(list(example["distances"].values()), expected, atol=1e-7)


def test_the_barycenter_morphs_along_a_line_and_the_means_invent_damping(run):
    example = run("morphing")
    barycenters, *means = example["paths"].values()
    for t, system in zip(example["steps"], barycenters, strict=True):
        assert_allclose(np.abs(system.spectrum().frequencies), [0.2 + 0.6 * t] * 2, atol=1e-7)
        assert_allclose(system.spectrum().decay_rates, [0.01 + 0.24 * t] * 2, atol=1e-7)
    assert [path[5].rank for path in means] == [4, 2]
    assert all(path[5].spectrum().decay_rates.min() > 0.25 for path in means)


def test_the_custom_cost_keeps_its_claims_and_measures_a_fifth_alike_everywhere(run):
    example = run("custom_cost")
    sgot, custom = example["distances"].values()
    assert {"symmetric", "zero_on_diagonal", "triangle_inequality"} <= set(example["report"].passed)
    assert example["metric"].is_pseudometric
    assert_allclose(custom, np.log2(1.5), rtol=1e-3)
    assert_allclose(sgot, np.pi * example["frequencies"] / 2, rtol=1e-9)


def test_the_monitor_is_silent_until_the_fault_and_then_names_its_mode(run):
    example = run("typed_integration")
    assert 20 < example["alarms"][0] < 30
    assert example["alarms"][-5:] == list(range(31, 36))
    assert example["before"] == pytest.approx(5, abs=0.01)
    assert example["after"] < example["before"]


def test_kinds_are_told_apart_across_spaces(run):
    assert run("across_spaces")["accuracy"] == 1


@pytest.mark.torch
def test_gradient_descent_recovers_the_springs(run):
    assert float(run("gradient_descent")["printed"].split()[-1]) < 1e-3


@pytest.mark.torch
def test_the_trained_network_is_about_as_near_as_a_second_recording(run):
    example = run("recurrent_network")
    before, after, again = (
        example["metric"](example[name], example["target"]) for name in ("before", "after", "again")
    )
    assert after < 2 * again < before / 10


@pytest.mark.torch
def test_the_learned_cost_classifies_new_machines_better_than_sgot(run):
    accuracies = run("learned_cost")["accuracies"]
    assert accuracies["learned"] >= 0.9 > 0.6 > accuracies["SGOT()"]
