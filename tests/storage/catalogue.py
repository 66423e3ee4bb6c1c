"""An example of every kind of object, and a comparison of two objects down to their bits."""

import dataclasses
import inspect
from functools import cache

import attrs
import numpy as np

import koopspace as ks
from koopspace import datasets, storage
from koopspace.metrics import ViewSum
from koopspace.spaces import DirectSumKernel
from tests.systems import eigenpairs, gaussian, mixed_collection, rotation


def public_classes(*packages):
    """The exported classes that can have instances, other than exceptions."""
    exported = [getattr(package, name) for package in packages for name in package.__all__]
    return {
        kind
        for kind in exported
        if inspect.isclass(kind)
        and not inspect.isabstract(kind)
        and not getattr(kind, "_is_protocol", False)
        and not issubclass(kind, BaseException)
    }


@cache
def configured():
    """For each spec class, objects with every option away from its default."""
    rng = np.random.default_rng(0)
    eigenvalue = ks.EigenvalueDistance(real_scale=2, imag_scale=1 / 3, jordan=True)
    shapes = [ks.Chordal(), ks.Geodesic(), ks.Procrustes(), ks.ProjectorDistance()]
    norm = ks.WeightedNorm([eigenvalue, ks.Martin(eps=1e-3)], weights=[0.1, 3], order=1.5)
    costs = [eigenvalue, *shapes, ks.Martin(eps=1e-3), norm, ks.Maximum(*shapes)]
    costs += [norm + shapes[0], 0.3 * norm, norm**0.5, norm.capped(2)]
    costs += [ks.Coupling(), ks.Shear(), ks.ValueDistribution()]
    costs += [ks.ModalAssurance(channels=each) for each in (["x", "y"], [2, 0], "shared")]
    limits = ks.PhysicalTime(max_frequency=3, max_decay_rate=10, unit=0.5)
    weighting = ks.ModulusWeights(horizon=0.5)
    options = {"p": 2, "normalization": limits, "weighting": weighting, "mass": 0.9}
    kernels = [
        ks.GaussianKernel(0.7),
        ks.LaplacianKernel(2),
        ks.MaternKernel(1.1, nu=2.5),
        ks.PolynomialKernel(3, length_scale=2, offset=0.5),
        ks.LinearKernel(),
        DirectSumKernel(ks.GaussianKernel(1), ks.LinearKernel(), 2),
    ]
    maps = [
        ks.Standardize([1, 2], [3, 4]) >> ks.Delay(0.3),
        ks.Delay(1, max_frequency=2),
        ks.Projection(gaussian(rng, (2, 3), real=False)),
        ks.Polynomial(2, constant=True),
        ks.Standardize([1j, 2], [3, 4]),
        ks.Nystroem(kernels[0], rng.normal(size=(5, 2))),
        ks.RandomFourier(rng.normal(size=(2, 4))),
        ks.Network([rng.normal(size=(2, 3)), rng.normal(size=(3, 2))], [np.ones(3), np.ones(2)]),
    ]
    fit = {"ridge": 0.1, "features": maps[0], "lag": 0.2, "center": False, "debias": False}
    domain = maps[0].space(2, dt=0.1)
    transport = [
        ks.SGOT(eta=0.2, q=2, grassmann=shapes[1], eigenvalue=eigenvalue, **options),
        ks.SGOT.balanced(100),
        ks.SGOT(unmatched=2),
        ks.Wasserstein(norm + shapes[0], **options),
        ks.SOT(normalization=ks.PerSample()),
        ks.GOT(grassmann=shapes[0], **options),
        ks.IntrinsicDistance(
            eigenvalue_weight=2, coupling_weight=0, value_weight=3, resolution=0.04, **options
        ),
    ]
    return {
        storage.CostSpec: costs,
        storage.TransportMetricSpec: transport,
        storage.MetricSpec: [
            *transport,
            ks.HilbertSchmidt(),
            ks.OperatorNorm(),
            ks.MartinDistance(horizon=20),
        ],
        storage.ViewMetricSpec: [
            ViewSum(ks.SOT()),
            ViewSum([ks.SOT(), ks.OperatorNorm()], weights=[1, 2]),
        ],
        storage.NormalizationSpec: [limits, ks.PerSample()],
        storage.WeightingSpec: [
            weighting,
            ks.AmplitudeWeights(),
            ks.LifetimeWeights(3.0),
            ks.SharpnessWeights(0.2),
        ],
        storage.KernelSpec: kernels,
        storage.FeatureMapSpec: maps,
        storage.SpaceSpec: [
            ks.CoordinateSpace(2, [[2, 1j], [-1j, 2]]),
            ks.CoordinateSpace(8, np.arange(1, 9), summands=(domain, ks.CoordinateSpace(2))),
            ks.KernelSpace(kernels[2], domain=domain),
        ],
        storage.EstimatorSpec: [
            ks.ReducedRank(3, kernel=kernels[0], **fit),
            ks.PrincipalComponents("auto", **fit),
        ],
    }


def kernel_operator(rng, space):
    before, after = rng.normal(size=(2, 12, 2))
    right, left = 0.2 * rng.normal(size=(2, 12, 3))
    return ks.Operator.from_factors(
        space.vectors(right, before), space.vectors(left, after), dt=0.1
    )


@cache
def systems():
    """Operators and measures from every constructor, in every kind of space."""
    rng = np.random.default_rng(1)
    matrix, weights = rng.normal(size=(2, 40, 40)) / 8, rng.uniform(1, 2, 40)
    series = datasets.Oscillators([0.5], channels=2).sample(10, dt=0.1, noise=0.01)
    fitted = [
        ks.ReducedRank(2, features=features)(series, dt=0.1)
        for features in [None, *configured()[storage.FeatureMapSpec]]
    ]
    jordan = ks.Operator.from_ode([[-0.2, 1], [0, -0.2]], dt=1e4)
    in_kernel = kernel_operator(rng, ks.KernelSpace(ks.GaussianKernel(1.0)))
    operators = [
        *mixed_collection(rng),
        *fitted,
        ks.ReducedRank(3, kernel=ks.MaternKernel(2.0), features=ks.Delay(0.2))(series, dt=0.1),
        ks.Operator.from_state_matrix(matrix[0], dt=0.5),
        ks.Operator.from_matrix(matrix[0], dt=0.5, space=ks.CoordinateSpace(40, weights)),
        ks.Operator.from_matrix(matrix[0].astype(np.float32), dt=0.5).change_basis(matrix[1]),
        ks.Operator.from_factors(matrix[0, :, :9], matrix[1, :, :9], dt=1).adjoint(),
        ks.Operator.from_generator(40 * rotation(1.6), dt=1),  # far past the Nyquist frequency
        jordan,
        jordan.truncate(1),
        fitted[1].direct_sum(fitted[2]),
        fitted[1] @ fitted[1] ** 2,
        in_kernel,
        in_kernel.resample(0.3),
        in_kernel.direct_sum(in_kernel),
    ]
    values, right, left = eigenpairs(rng, 5, 4)
    labelled = fitted[0].spectrum().with_columns(amplitude=[1, 2], shape=[[1j, 0, 2], [3, 4, 5]])
    return [
        *operators,
        *(operator.spectrum() for operator in operators),
        ks.SpectralMeasure.from_eigenpairs(values, right=right, left=left, weights=[1, 0, 2, 3]),
        ks.PerSample()(jordan.spectrum()),
        labelled,
        ks.Operator.from_spectrum(labelled, dt=0.1),
    ]


def parts(value):
    """`value` and everything that it is made of, in a fixed order."""
    yield value
    if attrs.has(type(value)):
        members = [getattr(value, field.name) for field in attrs.fields(type(value))]
    elif dataclasses.is_dataclass(value) and not inspect.isclass(value):
        members = list(vars(value).values())
    elif isinstance(value, dict):
        members = list(value.items())
    else:
        members = value if isinstance(value, tuple | list) else []
    for member in members:
        yield from parts(member)


def assert_identical(copy, original):
    """Every field holds the same types and bits, and no array of `copy` can be written to."""
    for mine, theirs in zip(parts(copy), parts(original), strict=True):
        assert type(mine) is type(theirs)
        if isinstance(mine, np.ndarray):
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
            assert mine.tobytes() == theirs.tobytes()
            assert not mine.flags.writeable
        elif isinstance(mine, int | float | complex | str | bytes):
            assert mine == theirs
