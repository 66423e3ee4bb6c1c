import numpy as np
import pytest
from attrs import frozen
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import Chordal, EigenvalueDistance, Geodesic, Law, Martin, Maximum, WeightedNorm
from tests.systems import dense_table, jordan_system

AXIOMS = Law.SYMMETRIC | Law.ZERO_ON_DIAGONAL | Law.TRIANGLE
SHAPES, SPECTRA = Law.SEPARATES_PROJECTORS | Law.SEPARATES_NILPOTENTS, Law.SEPARATES_EIGENVALUES


@frozen
class Custom(ks.GroundCost):
    formula: object

    def evaluate(self, pairs):
        return self.formula(pairs)


@pytest.fixture
def problem(rng):
    structures = [(1,), (2,), (1, 1)], [(3,), (1,)]
    (a, atoms), (b, others) = (jordan_system(rng, 6, s, real=False) for s in structures)
    gap, cosine, nilpotent = (
        dense_table(atoms, others, q) for q in ("gap", "cosine", "nilpotent_gap")
    )
    return a.spectrum(), b.spectrum(), gap, np.arccos(cosine), nilpotent


@pytest.mark.parametrize(
    ("cost", "formula"),
    [
        (EigenvalueDistance(jordan=True), lambda z, t, n: np.hypot(abs(z), n)),
        (EigenvalueDistance(), lambda z, t, n: abs(z)),
        (
            EigenvalueDistance(real_scale=2, jordan=True),
            lambda z, t, n: np.hypot(2 * np.hypot(z.real, n), z.imag),
        ),
        (
            EigenvalueDistance(imag_scale=3, jordan=True),
            lambda z, t, n: np.hypot(np.hypot(z.real, n), 3 * z.imag),
        ),
        (ks.ProjectorDistance(), lambda z, t, n: np.sqrt(2) * np.sin(t)),
        (Chordal(), lambda z, t, n: np.sin(t)),
        (Geodesic(), lambda z, t, n: t),
        (ks.Procrustes(), lambda z, t, n: 2 * np.sin(t / 2)),
        (Martin(), lambda z, t, n: np.sqrt(-np.log(np.cos(t) ** 2))),
        (Martin(eps=0.05), lambda z, t, n: np.sqrt(-np.log(np.maximum(np.cos(t) ** 2, 0.05)))),
        (0.3 * Chordal() + Geodesic() * 2, lambda z, t, n: 0.3 * np.sin(t) + 2 * t),
        (Geodesic() ** 0.5, lambda z, t, n: np.sqrt(t)),
        (Geodesic().capped(1.4), lambda z, t, n: np.minimum(t, 1.4)),
        (
            Maximum(Geodesic(), EigenvalueDistance()),
            lambda z, t, n: np.maximum(t, abs(z)),
        ),
        (WeightedNorm([Chordal(), Geodesic()]), lambda z, t, n: np.hypot(np.sin(t), t)),
        (
            WeightedNorm([Chordal(), Geodesic()], weights=[2, 3], order=3),
            lambda z, t, n: np.cbrt(2 * np.sin(t) ** 3 + 3 * t**3),
        ),
        (WeightedNorm([1e-9 * Geodesic()], order=90), lambda z, t, n: 1e-9 * t),
        (
            ks.FunctionCost(lambda a, b: abs(a.frequency - b.frequency)),
            lambda z, t, n: abs(z.imag) / 2 / np.pi,
        ),
        (
            Custom(lambda p: abs(p.source.decay_rate - p.target.decay_rate)),
            lambda z, t, n: abs(z.real),
        ),
        (Custom(lambda p: 1), lambda z, t, n: np.ones_like(t)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_cost_follows_its_formula(problem, cost, formula):
    mu, nu, *inputs = problem
    assert_allclose(cost.matrix(mu, nu), formula(*inputs), rtol=1e-7, strict=True)


@pytest.mark.parametrize(
    ("cost", "laws"),
    [
        (EigenvalueDistance(), AXIOMS | SPECTRA),
        (EigenvalueDistance(real_scale=0), AXIOMS),
        (EigenvalueDistance(imag_scale=0, jordan=True), AXIOMS | Law.SEPARATES_NILPOTENTS),
        (EigenvalueDistance(jordan=True), AXIOMS | SPECTRA | Law.SEPARATES_NILPOTENTS),
        (Chordal() ** 0.5, AXIOMS | SHAPES),
        (Chordal() ** 1, AXIOMS | SHAPES),
        (Chordal() ** 2, AXIOMS & ~Law.TRIANGLE | SHAPES),
        (Martin(), AXIOMS & ~Law.TRIANGLE | SHAPES),
        (EigenvalueDistance() + 2 * Chordal().capped(0.5), AXIOMS | SHAPES | SPECTRA),
        (EigenvalueDistance() + 0 * Martin(), AXIOMS | SPECTRA),
        (Maximum(EigenvalueDistance(), Martin()), AXIOMS & ~Law.TRIANGLE | SHAPES | SPECTRA),
        (WeightedNorm([EigenvalueDistance(), Martin()], weights=[1, 0], order=1), AXIOMS | SPECTRA),
        (WeightedNorm([Chordal(), Geodesic()], order=0.5), AXIOMS & ~Law.TRIANGLE | SHAPES),
        (Custom(None), Law(0)),
        (Custom(None) + Chordal(), SHAPES),
        (ks.FunctionCost(max, claims=AXIOMS), AXIOMS),
    ],
    ids=repr,
)
def test_laws_are_derived_through_every_combinator(cost, laws):
    assert cost.laws == laws
    assert cost.is_pseudometric == (AXIOMS in laws)
    assert cost.is_metric == (laws == AXIOMS | SHAPES | SPECTRA)


def test_martin_breaks_the_triangle_inequality():
    a, b, c = (
        ks.SpectralMeasure.from_eigenpairs([-1], right=[1, 0], left=[np.cos(t), np.sin(t)])
        for t in (0, 0.6, 1.2)
    )
    assert Martin().matrix(a, c) > Martin().matrix(a, b) + Martin().matrix(b, c) + 0.1


@pytest.mark.parametrize(
    "text",
    [
        "0.3 * Chordal() + 2.0 * (Geodesic() + Martin(eps=1e-06))",
        "(2.0 * Chordal()) ** 0.5",
        "2.0 * Chordal() ** 0.5",
        "2.0 * (3.0 * Chordal())",
        "(Chordal() ** 2.0) ** 0.5",
        "(Chordal() + Geodesic()).capped(1.0) ** 2.0",
        "(Chordal() ** 2.0).capped(1.0)",
        "Maximum(Chordal(), WeightedNorm([Geodesic()], weights=[2.0], order=3.0))",
        "FunctionCost(max, claims=Law.SYMMETRIC | Law.TRIANGLE)",
        "FunctionCost(max)",
    ],
)
def test_a_cost_prints_as_its_expression(text):
    cost = eval(text, vars(ks).copy())
    assert repr(cost) == text
    assert len({cost, eval(text, vars(ks).copy())}) == 1


def test_costs_compare_by_value_after_flattening():
    a, b, c = Chordal(), Geodesic(), Martin()
    assert (a + b) + c == a + (b + c)
    assert Maximum(Maximum(a, b), c) == Maximum(a, b, c)
    assert np.float32(2) * a == a * 2 != a**2
    assert a != b


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.1])
@pytest.mark.parametrize("wrap", [lambda c: c, lambda c: (c + 9 * Geodesic()).capped(1)])
def test_a_bad_value_names_the_cost_and_the_atoms(problem, value, wrap):
    mu, nu, *_ = problem
    bad = Custom(lambda p: np.where(p.source.multiplicity * p.target.multiplicity == 6, value, 0))
    for run in (
        wrap(bad).matrix,
        ks.Wasserstein(wrap(bad)),
        lambda *x: ks.Wasserstein(wrap(bad)).pairwise(x),
    ):
        with pytest.raises(ks.InvalidCostError, match=f"cost Custom.*returned {value}") as caught:
            run(mu, nu)
        assert f"{mu.eigenvalues[1]:.6g} and {nu.eigenvalues[0]:.6g}" in str(caught.value)


@pytest.mark.parametrize(
    "formula", [lambda p: p.source.eigenvalue, lambda p: np.ones(7), lambda p: None]
)
def test_a_cost_must_return_real_numbers_that_broadcast(problem, formula):
    with pytest.raises(ks.InvalidCostError, match="return real numbers"):
        Custom(formula).matrix(*problem[:2])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: -1 * Chordal(), "factor must be zero or positive, got -1"),
        (lambda: Chordal() ** 0, "exponent must be positive"),
        (lambda: Chordal().capped(0), "limit must be positive"),
        (lambda: Maximum(), "costs must be a list"),
        (lambda: Maximum(Chordal(), "geodesic"), r"costs\[1\] must be of type GroundCost"),
        (lambda: WeightedNorm([Chordal()], weights=[1, 2]), "weights has 2 entries for 1 costs"),
        (lambda: EigenvalueDistance(real_scale=np.nan), "real_scale must be finite"),
        (lambda: Martin(eps=0), "eps must be above 0"),
        (lambda: ks.FunctionCost(3), "function must be a function"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        build()


@pytest.mark.parametrize(
    "misuse", [lambda c: c + 1, lambda c: c * c, lambda c: np.ones(2) * c, lambda c: c**c]
)
def test_foreign_operands_are_refused(misuse):
    with pytest.raises(TypeError, match="operand"):
        misuse(Chordal())


class Stable(ks.GroundCost):
    """Finite for growing modes too, where it means nothing."""

    def evaluate(self, pairs):
        return np.abs(1 / pairs.source.decay_rate - 1 / pairs.target.decay_rate)

    def in_domain(self, atoms):
        return atoms.decay_rate > 0


@pytest.mark.parametrize(
    "cost",
    [
        Stable(),
        ks.Maximum(2 * Stable(), ks.Chordal()),
        ks.FunctionCost(lambda a, b: 1.0, domain=lambda atom: atom.decay_rate > 0),
    ],
)
def test_an_atom_outside_the_domain_is_refused_by_its_eigenvalue(cost):
    stable, mixed = (ks.Operator.from_ode(np.diag([-1, rate]), dt=0.1) for rate in (-2, 3))
    pairs, metric = ks.AtomPairs.between(stable.spectrum(), mixed.spectrum()), ks.Wasserstein(cost)
    assert cost.in_domain(pairs.source).all()
    assert cost.in_domain(pairs.target).tolist() == [[False, True]]
    for call in lambda: metric(stable, mixed), lambda: metric.pairwise([mixed], [stable]):
        with pytest.raises(ks.InvalidCostError, match="not defined for the atom with eigenvalue 3"):
            call()
