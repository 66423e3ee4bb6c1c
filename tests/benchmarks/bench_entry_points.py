"""Each public entry point on small, usual and ten-times-usual input, in CPU time and peak memory.

Operators are fresh for each run, so that no cache helps.
"""

import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.signal
import scipy.sparse

import koopspace as ks
from koopspace import learn, monitor, storage
from tests.benchmarks.bench_pairwise import UserCost
from tests.benchmarks.harness import Figure, Ratio, duration, peak_megabytes
from tests.systems import gaussian, jordan_system, simple_system

d, rng = ks.SGOT(), np.random.default_rng(2509)
FIT = ks.ReducedRank(6, features=ks.Delay(0.7, max_frequency=5.0))
KERNEL_FIT = ks.ReducedRank(5, kernel=ks.GaussianKernel(2.0))


def factors(dim, rank=7):
    right = gaussian(rng, (dim, rank)) / np.sqrt(dim)
    return ks.Operator.from_factors(right, right @ gaussian(rng, (rank, rank)) / 3, dt=0.1)


def recording(samples, tone=None):
    tones = [tone or rng.uniform(0.4, 0.8), 1.7, 3.1]
    system = ks.datasets.Oscillators(tones, decay_rates=0.2, channels=3, diffusion=0.3)
    return system.sample(samples / 60, dt=1 / 60, noise=0.02, rng=rng)


def with_spectra(systems):
    return [system.spectrum() for system in systems]


MAKERS = {
    "real": lambda: simple_system(rng, 45, 6),
    "complex": lambda: simple_system(rng, 45, 6, real=False),
    "fitted": lambda: FIT(recording(300), dt=1 / 60),
    "random": lambda: factors(45),
    "defective": lambda: jordan_system(rng, 45, [(3,), (1,), (2,)])[0].resample(0.1),
    "kernel": lambda: KERNEL_FIT(recording(250), dt=1 / 60),
    "uneven ranks": lambda: simple_system(rng, 45, rng.integers(3, 9)),
}


@cache
def collection(kind, count):
    return [MAKERS[kind]() for _ in range(count)]


def labelled(count):
    labels = np.arange(count) % 3
    return np.array([recording(200, 0.5 + 0.1 * label) for label in labels]), labels


def recordings(count):
    return ([recording(600) for _ in range(count)],)


def forced(samples):
    inputs = gaussian(rng, (samples, 1))
    response = scipy.signal.lfilter([0, 1], [1, -1.6, 0.73], inputs, axis=0)
    return (ks.Recording(rng.normal(response, 0.1), 1 / 60, inputs=inputs),)


def with_gaps(samples):
    x = recording(samples)
    x[rng.integers(samples, size=samples // 500 + 1)] = np.nan
    return (ks.Recording(x, 1 / 60),)


def unevenly(samples):
    kept = np.sort(rng.choice(4 * samples, samples, replace=False))
    return (ks.Recording(recording(4 * samples)[kept], times=kept / 60),)


def baseline_and_record(samples):
    return monitor.Baseline.from_data(recording(7_000, 0.5), dt=1 / 60), recording(samples, 0.5)


def loss_and_gradient(matrices, target):
    import torch

    from koopspace.interop.torch import TensorOperator, spectral_loss

    tensor = torch.tensor(matrices, requires_grad=True)
    spectral_loss(TensorOperator.from_ode(tensor), target).sum().backward()


def jax_gradient(matrices, target):
    import jax

    from koopspace.interop.jax import TensorOperator, spectral_loss

    loss = jax.grad(lambda a: spectral_loss(TensorOperator.from_ode(a), target).sum())
    loss(jax.numpy.asarray(matrices)).block_until_ready()


def generators(count):
    matrices = gaussian(rng, (count + 1, 6, 6)) - 3 * np.eye(6)
    return matrices[1:], ks.Operator.from_ode(matrices[0], dt=0.01)


def sparse(dim):
    diagonals = [np.maximum(0.9 ** np.arange(dim), 0.01), np.full(dim - 1, 0.001)]
    return scipy.sparse.diags_array(diagonals, offsets=[0, 1]).tocsr()


def round_trip(systems):
    with tempfile.TemporaryDirectory() as folder:
        storage.save(Path(folder) / "systems.npz", systems)
        storage.load(Path(folder) / "systems.npz")


def pair(dim):
    return factors(dim), factors(dim)


def spectra_of(kind):
    return lambda count: (with_spectra(collection(kind, count)),)


def one_recording(samples):
    return (recording(samples),)


def operators_of(kind):
    return lambda count: (collection(kind, count),)


DIMS, COUNTS, FEW = (12, 3_000, 30_000), (6, 70, 700), (3, 8, 80)
SAMPLES = 700, 7_000, 70_000
# Each row: the call, what its size counts, three sizes, and its arguments for one size.
CASES = {
    "from_matrix, spectrum": (
        lambda t: ks.Operator.from_matrix(t, dt=1).spectrum(),
        "dimension",
        (5, 60, 600),
        lambda n: (gaussian(rng, (n, n)),),
    ),
    "from_generator, spectrum": (
        lambda t: ks.Operator.from_generator(t, dt=0.1).spectrum(),
        "dimension",
        (5, 60, 600),
        lambda n: (gaussian(rng, (n, n)),),
    ),
    "from_sparse": (
        lambda t: ks.Operator.from_sparse(t, rank=5, dt=1),
        "dimension",
        (50, 3_000, 30_000),
        lambda n: (sparse(n),),
    ),
    "spectrum of factors": (lambda a, b: a.spectrum(), "dimension", DIMS, pair),
    "a @ b + a ** 2": (lambda a, b: a @ b + a**2, "dimension", DIMS, pair),
    "resample, truncate": (lambda a, b: a.resample(0.03).truncate(3), "dimension", DIMS, pair),
    "metric(a, b)": (d, "dimension", DIMS, lambda n: with_spectra(pair(n))),
    "transport, printed": (
        lambda a, b: str(d.transport(a, b)),
        "dimension",
        DIMS,
        lambda n: with_spectra(pair(n)),
    ),
    "distance_gradient": (ks.distance_gradient, "dimension", DIMS, lambda n: with_spectra(pair(n))),
    **{
        f"pairwise, {kind}": (
            d.pairwise,
            "systems",
            FEW if kind == "kernel" else COUNTS,
            spectra_of(kind),
        )
        for kind in MAKERS
    },
    # The other kinds are built with their spectra, and so have nothing to decompose.
    "pairwise, random, with its spectra": (d.pairwise, "systems", COUNTS, operators_of("random")),
    "pairwise, a user's cost": (
        ks.Wasserstein(UserCost()).pairwise,
        "systems",
        COUNTS,
        spectra_of("fitted"),
    ),
    "pairwise, FunctionCost": (
        ks.Wasserstein(ks.FunctionCost(lambda a, b: abs(a.eigenvalue - b.eigenvalue))).pairwise,
        "systems",
        FEW,
        spectra_of("fitted"),
    ),
    **{
        f"pairwise, {metric!r}": (metric.pairwise, "systems", (6, 30, 300), operators_of("real"))
        for metric in (ks.HilbertSchmidt(), ks.OperatorNorm(), ks.MartinDistance())
    },
    "pairwise, unmatched=": (
        ks.SGOT(unmatched=2).pairwise,
        "systems",
        COUNTS,
        spectra_of("uneven ranks"),
    ),
    **{
        f"{kind.__name__}.from_data, pairwise": (
            lambda xs, kind=kind: kind.from_data(xs).pairwise(xs),
            "systems",
            COUNTS,
            spectra_of("fitted"),
        )
        for kind in (ks.SGOT, ks.IntrinsicDistance)
    },
    "pairwise, ModalAssurance and AmplitudeWeights": (
        ks.Wasserstein(ks.ModalAssurance(), weighting=ks.AmplitudeWeights()).pairwise,
        "systems",
        COUNTS,
        spectra_of("fitted"),
    ),
    "sweep_eta, 5 values": (
        lambda xs: ks.sweep_eta(d, [0.1, 0.3, 0.5, 0.7, 0.9], xs),
        "systems",
        COUNTS,
        spectra_of("fitted"),
    ),
    "index, query": (
        lambda xs: d.index(xs).query(xs, k=3),
        "systems",
        COUNTS,
        spectra_of("fitted"),
    ),
    "ReducedRank, cosine delays": (
        lambda x: FIT(x, dt=1 / 60),
        "samples",
        (200, 7_000, 70_000),
        one_recording,
    ),
    "ReducedRank, kernel": (
        lambda x: KERNEL_FIT(x, dt=1 / 60),
        "samples",
        (60, 400, 4_000),
        one_recording,
    ),
    'ReducedRank("auto")': (
        lambda x: ks.ReducedRank("auto", features=FIT.features)(x, dt=1 / 60),
        "samples",
        SAMPLES,
        one_recording,
    ),
    "ReducedRank.from_data": (
        lambda xs: ks.ReducedRank.from_data(xs, dt=1 / 60),
        "series",
        FEW,
        recordings,
    ),
    **{
        f"from_data and fit, {name}": (
            lambda x: ks.ReducedRank.from_data([x]).fit(x),
            "samples",
            SAMPLES,
            make,
        )
        for name, make in [
            ("known inputs", forced),
            ("gaps", with_gaps),
            ("uneven times", unevenly),
        ]
    },
    **{
        f"monitor.{call.__qualname__}": (
            partial(call, dt=1 / 60),
            "samples",
            (2_000, 7_000, 70_000),
            one_recording,
        )
        for call in (monitor.track, monitor.change_points, monitor.Baseline.from_data)
    },
    "monitor.Baseline.test": (
        lambda baseline, x: baseline.test(x, dt=1 / 60),
        "samples",
        SAMPLES,
        baseline_and_record,
    ),
    "spectral_loss and its gradient, PyTorch": (
        loss_and_gradient,
        "matrices",
        (1, 70, 700),
        generators,
    ),
    "spectral_loss and its gradient, JAX": (jax_gradient, "matrices", (1, 70, 700), generators),
    "fit, forecast": (
        lambda x: FIT.fit(x, dt=1 / 60).forecast(x, steps=100),
        "samples",
        (200, 7_000, 70_000),
        one_recording,
    ),
    "noise_floor": (
        lambda x: ks.noise_floor(FIT, x, metric=d, dt=1 / 60),
        "samples",
        (600, 7_000, 70_000),
        one_recording,
    ),
    "fit_many": (lambda x, y: ks.fit_many(FIT, x, dt=1 / 60), "series", COUNTS, labelled),
    **{
        f"barycenter, {kind}": (ks.barycenter, "systems", FEW, operators_of(kind))
        for kind in ("fitted", "complex", "defective", "kernel")
    },
    "barycenter, a user's cost": (
        lambda xs: ks.barycenter(xs, metric=ks.Wasserstein(UserCost())),
        "systems",
        FEW,
        operators_of("fitted"),
    ),
    "barycenter, uneven ranks": (ks.barycenter, "systems", FEW, operators_of("uneven ranks")),
    "barycenter, kernel, span_error=": (
        partial(ks.barycenter, span_error=0.01),
        "systems",
        FEW,
        operators_of("kernel"),
    ),
    "hilbert_schmidt_mean": (
        lambda xs: ks.hilbert_schmidt_mean(xs, rank=6),
        "systems",
        COUNTS,
        operators_of("fitted"),
    ),
    "KMeans": (learn.KMeans(3).fit, "systems", (6, 20, 200), operators_of("fitted")),
    "KMedoids": (learn.KMedoids(3).fit, "systems", COUNTS, operators_of("fitted")),
    "two_sample_test": (
        lambda xs: learn.two_sample_test(xs[::2], xs[1::2]),
        "systems",
        COUNTS,
        spectra_of("fitted"),
    ),
    "SpectralClassifier, fit and predict": (
        lambda x, y: learn.SpectralClassifier().fit(x, y).predict(x),
        "series",
        (6, 20, 200),
        labelled,
    ),
    "save, load": (round_trip, "systems", COUNTS, operators_of("fitted")),
}

FIRST_CALLS = {
    "pairwise of 20": "ks.SGOT().pairwise(xs[:20])",
    "pairwise of 400": "ks.SGOT().pairwise(xs)",
    "weighted pairwise of 400, loading the compiled solver": (
        "ks.SGOT(weighting=ks.ModulusWeights()).pairwise(xs)"
    ),
    "barycenter of 3": "ks.barycenter(xs[:3])",
}


def measure(call, arguments):
    times = []
    while len(times) < 2 or (sum(times) < 0.3 and len(times) < 5):
        is_operator = isinstance(first := arguments[0], ks.Operator) or (
            isinstance(first, list) and isinstance(first[0], ks.Operator)
        )
        fresh = deepcopy(arguments) if is_operator else arguments
        start = time.process_time()
        call(*fresh)
        times.append(time.process_time() - start)
    return min(times)


def first_call(statement):
    program = f"""
import time, koopspace as ks
from numpy.random import default_rng
xs = [ks.Operator.from_matrix(t, dt=1) for t in default_rng(0).normal(size=(400, 4, 4))]
start = time.process_time()
{statement}
print(time.process_time() - start)
"""
    return float(subprocess.check_output([sys.executable, "-c", program]))


def first_distance():
    ours, peer = first_call("ks.SGOT()(*xs[:2])"), first_call("import scipy.optimize")
    return Ratio("first metric(a, b), beside importing SciPy's solver", ours, peer, 4.3)


def run():
    yield first_distance()
    for name, (call, unit, sizes, make) in CASES.items():
        inputs = [make(size) for size in sizes]
        times = ", ".join(duration(measure(call, arguments)) for arguments in inputs)
        fresh = deepcopy(inputs[-1])
        peak = peak_megabytes(lambda: call(*fresh))
        yield Figure(
            f"{name}; {unit} {', '.join(f'{n:,}' for n in sizes)}", f"{times}; {peak:.3g} MB"
        )
    for name, statement in FIRST_CALLS.items():
        yield Figure(f"first {name}", duration(min(first_call(statement) for _ in range(2))))
