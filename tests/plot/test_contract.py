"""What every plot promises: it uses the given axes, keeps text as text, and checks first."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest

import koopspace as ks
from koopspace import monitor, plot
from koopspace.datasets import Oscillators
from koopspace.plot._axes import literal
from tests.systems import step

A, B = (Oscillators([f, 2.0], decay_rates=0.1).operator(dt=0.1) for f in (0.5, 1.0))
ATOM, PLAN = A.spectrum().atoms[0], ks.SGOT().transport(A, B)
SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


def _forced(name):
    push = np.random.default_rng(0).normal(size=200)
    x = np.convolve(push, 0.8 ** np.arange(200))[:200]
    return ks.ReducedRank().fit(ks.Recording(x, dt=0.1, channels=[name], inputs=push))


# Each plot, with `text` in every place where it shows the user's words.
PLOTS = {
    "atoms": lambda text, **o: plot.atoms([A, B], labels=[text, "b"], **o),
    "unit_disc": lambda text, **o: plot.unit_disc(A, labels=text, **o),
    "transport": lambda text, **o: plot.transport(PLAN, labels=[text, "b"], **o),
    "interpolation": lambda text, **o: plot.interpolation([A, B], time_unit=text, **o),
    "distance_matrix": lambda text, **o: plot.distance_matrix([[0]], labels=[text], **o),
    "embedding": lambda text, **o: plot.embedding([[0, 1]], labels=[text], **o),
    "embedding values": lambda text, **o: plot.embedding(
        [[0, 1]], values=[1], value_label=text, **o
    ),
    "stabilization": lambda text, **o: plot.stabilization(
        Oscillators([1.0]).sample(20, dt=0.1, noise=0.1), dt=0.1, time_unit=text, **o
    ),
    "tracks": lambda text, **o: plot.tracks(
        monitor.track(np.sin(np.arange(64.0)), dt=1, overlap=0), time_unit=text, **o
    ),
    "frequency_response": lambda text, **o: plot.frequency_response(_forced(text), **o),
    "mode": lambda text, **o: plot.mode(ATOM, labels=[text, *"bcd"], **o),
    "mode_on_grid": lambda text, **o: plot.mode_on_grid(
        ATOM, [0, 1], [0, 1], length_unit=text, **o
    ),
    "mode_on_mesh": lambda text, **o: plot.mode_on_mesh(ATOM, SQUARE, time_unit=text, **o),
    "eigenfunction": lambda text, **o: plot.eigenfunction(
        ATOM, np.eye(4), labels=[text, *"bcd"], **o
    ),
}
each_plot = pytest.mark.parametrize("draw", PLOTS.values(), ids=PLOTS)


def rendered(ax):
    """The lines of text in the finished picture. Mathtext would come out letter by letter."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return [
        node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    ]


def test_every_plot_is_covered():
    assert {name.split()[0] for name in PLOTS} == set(plot.__all__) - {"mode_shape"}


@each_plot
def test_a_plot_draws_on_the_given_axes_alone_and_keeps_text_as_text(draw):
    text = r"_$x^2$ \$ $\bad{ <b>&"
    figure = mpl.figure.Figure()
    other, ax = figure.subplots(1, 2)
    assert draw(text, ax=ax) is ax
    assert ax.has_data()
    assert not other.has_data()
    assert not plt.get_fignums()
    assert any(text in line for line in rendered(ax))


@pytest.mark.parametrize("parse_math", [True, False])
@pytest.mark.parametrize("text", ["_hidden", "$5 to $6"])
def test_a_label_survives_the_users_own_legend(text, parse_math):
    with mpl.rc_context({"text.parse_math": parse_math}):
        ax = plot.atoms(A, labels=text)
        ax.legend(loc="upper left")
        assert text in map(str.strip, rendered(ax))


def test_a_label_holds_no_command_for_tex():
    with mpl.rc_context({"text.usetex": True}):
        assert literal(r"\bf{5%}_") == r"\symbol{92}bf\{5\%\}\_"


@each_plot
def test_a_figure_is_not_taken_for_axes(draw):
    with pytest.raises(ks.InvalidTypeError, match="ax must be of type Axes"):
        draw("a", ax=mpl.figure.Figure())


def _first_atom(**options):
    recording = Oscillators([1.0]).sample(3, dt=0.1)
    return ks.ReducedRank(2, **options)(recording, dt=0.1).spectrum().atoms[0]


TIMELESS = ks.SpectralMeasure.from_atoms([ATOM])
REFUSED = {
    "model must be of type FittedModel": lambda: plot.frequency_response(A),
    "part must be one of .'magnitude'": lambda: plot.frequency_response(_forced("x"), part="gain"),
    "max_order must be at most 200": lambda: plot.stabilization([1, 2, 3], dt=1, max_order=999),
    "lags is empty": lambda: plot.stabilization([1, 2, 3], dt=1, lags=[]),
    "lags must be positive": lambda: plot.stabilization([1, 2, 3], dt=1, lags=[0]),
    "systems must be an Operator": lambda: plot.atoms(np.eye(2)),
    r"systems\[1\] must be an Operator": lambda: plot.atoms([A, None]),
    "length of systems": lambda: plot.atoms([]),
    r"systems\[0\] has no": lambda: plot.atoms([step([[0.0]])]),
    "labels has 1 entries for 2 systems": lambda: plot.atoms([A, B], labels="ab"),
    "time_unit must be": lambda: plot.atoms(A, time_unit=1),
    "pass dt=": lambda: plot.unit_disc(TIMELESS),
    "dt must be positive": lambda: plot.unit_disc(A, dt=0),
    "pass a shorter dt": lambda: plot.unit_disc(step([[2.0]]), dt=1e4),
    "plan must be of type Transport": lambda: plot.transport(PLAN.plan),
    "show_costs must be": lambda: plot.transport(PLAN, show_costs="yes"),
    "systems in path must be at least 2": lambda: plot.interpolation([A]),
    "positions has 3 entries": lambda: plot.interpolation([A, B], positions=[0, 1, 2]),
    "metric must be": lambda: plot.interpolation([A, B], metric=ks.HilbertSchmidt()),
    "different spaces": lambda: plot.interpolation([A, step([[0.5]])]),
    "distances must be finite": lambda: plot.distance_matrix([[0, np.nan]]),
    "distances must be zero or positive": lambda: plot.distance_matrix([[0, -1]]),
    "distances must be 2-dimensional": lambda: plot.distance_matrix([1, 2, 3]),
    "number of distances": lambda: plot.distance_matrix(np.empty((0, 0))),
    "draw a sample": lambda: plot.distance_matrix(np.broadcast_to(0.0, (10**6, 10**6))),
    "column_labels has 1": lambda: plot.distance_matrix([[0, 1]], column_labels=["a"]),
    "embed a distance matrix first": lambda: plot.embedding(np.zeros((3, 3))),
    "only one of them": lambda: plot.embedding([[0, 1]], labels=["a"], values=[1]),
    "values has 2 entries": lambda: plot.embedding([[0, 1]], values=[1, 2]),
    "61 classes": lambda: plot.embedding(np.zeros((61, 2)), labels=range(61)),
    "atom must be of type SpectralAtom": lambda: plot.mode(A),
    "kind must be": lambda: plot.mode(ATOM, kind="left"),
    "multiplicity 2": lambda: plot.mode(step(np.eye(2)).spectrum().atoms[0]),
    "not column=1": lambda: plot.mode(ATOM, column=1),
    "labels has 1 entries for 4 channels": lambda: plot.mode(ATOM, labels=["a"]),
    "has no coordinates": lambda: plot.mode(
        _first_atom(kernel=ks.LinearKernel()), kind="eigenfunction"
    ),
    "4 entries, for 6 cells": lambda: plot.mode_on_grid(ATOM, [0, 1, 2], [0, 1]),
    "two vectors, or two matrices": lambda: plot.mode_on_grid(ATOM, [0, 1], np.eye(2)),
    "x must rise or fall": lambda: plot.mode_on_grid(ATOM, [0, 0], [0, 1]),
    "part must be": lambda: plot.mode_on_grid(ATOM, [0, 1], [0, 1], part="phase"),
    "length_unit must be": lambda: plot.mode_on_mesh(ATOM, SQUARE, length_unit=None),
    "entries must be": lambda: plot.mode_on_mesh(ATOM, SQUARE, entries=1),
    "cannot be used": lambda: plot.mode_on_mesh(ATOM, SQUARE, entries=slice(0, 4, 0)),
    "nodes must have shape": lambda: plot.mode_on_mesh(ATOM, np.transpose(SQUARE)),
    "form no mesh": lambda: plot.mode_on_mesh(ATOM, [[0, 0], [1, 1], [2, 2], [3, 3]]),
    "number the nodes from 0": lambda: plot.mode_on_mesh(ATOM, SQUARE, triangles=[[2, 3, 4]]),
    "states has 2 columns": lambda: plot.eigenfunction(ATOM, SQUARE),
    "number of states": lambda: plot.eigenfunction(ATOM, []),
    "past states": lambda: plot.eigenfunction(
        _first_atom(features=ks.Delay(1.0, max_frequency=2.0)), SQUARE
    ),
}


@pytest.mark.parametrize(("message", "call"), REFUSED.items(), ids=REFUSED)
def test_bad_input_is_refused_before_a_figure_exists(message, call):
    with pytest.raises(ks.KoopspaceError, match=message):
        call()
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import koopspace.plot"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "MissingExtraError" in result.stderr
    assert "koopspace[plot]" in result.stderr
