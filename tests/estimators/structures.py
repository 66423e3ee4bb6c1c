"""Random vibrating structures, their recordings, and the Cramér–Rao bounds of those."""

import numpy as np
import scipy.linalg
import scipy.signal
from attrs import frozen
from scipy.optimize import linear_sum_assignment


@frozen(eq=False)
class Structure:
    """Modes with these `poles` (1/s, upper half plane) and (modes, channels) `shapes`.

    It is simulated here, one mode at a time, so that no code under test makes the data.
    """

    poles: np.ndarray
    shapes: np.ndarray

    @staticmethod
    def draw(rng, modes, channels, *, damping=(0.005, 0.04), close=False):
        """Standing waves from 1 to 16 Hz. If `close`, two lie three half-widths apart."""
        slots = (rng.permutation(12)[:modes] + rng.uniform(0.25, 0.75, modes)) / 12
        speeds = 2 * np.pi * (1 + 15 * slots)
        ratios = np.exp(rng.uniform(*np.log(damping), modes))
        if close:
            ratios[1] = ratios[0]
            speeds[1] = speeds[0] * (1 + 3 * ratios[0])
        shapes = rng.normal(size=(modes, channels))
        shapes *= (rng.uniform(0.4, 1, modes) / np.linalg.norm(shapes, axis=1))[:, None]
        return Structure(speeds * (1j - ratios), shapes)

    def ring_down(self, rng, samples, dt, noise):
        """A free decay, and the standard deviation of its noise: `noise` times the signal's."""
        phases = np.exp(2j * np.pi * rng.random(len(self.poles)))
        paths = phases * np.exp(np.arange(samples)[:, None] * dt * self.poles)
        return Record(self, paths, dt, noise, rng)

    def ambient(self, rng, samples, dt, noise, *, colour=0.0, gusts=1.0):
        """A stationary record under a random force that keeps `colour` of its last value."""
        steps = np.exp(self.poles * dt)
        lead = min(int(8 / (-self.poles.real * dt).min()), 10**6)
        forces = rng.normal(size=(len(steps), lead + samples))
        forces[:, lead:] *= gusts
        forces = scipy.signal.lfilter([1], [1, -colour], forces)
        gains = 2 * np.sqrt(1 - np.abs(steps) ** 2) * np.abs(1 - colour / steps) / np.sqrt(2)
        paths = [
            scipy.signal.lfilter([1j * gain], [1, -step], force)[lead:]
            for gain, step, force in zip(gains, steps, forces, strict=True)
        ]
        return Record(self, np.transpose(paths), dt, noise, rng)

    def misses(self, eigenvalues):
        """For each pole, the position of the eigenvalue that stands for it, and its error."""
        gaps = np.asarray(eigenvalues) - self.poles[:, None]
        rows, columns = linear_sum_assignment(np.abs(gaps))
        errors = np.full(len(self.poles), np.inf + 0j)
        errors[rows] = gaps[rows, columns]
        return columns, errors


class Record:
    """`values`: the modes' `paths` through their shapes, with white noise of size `sigma`."""

    def __init__(self, structure, paths, dt, noise, rng):
        clean = (paths @ structure.shapes).real
        self.structure, self.paths, self.dt, self.sigma = structure, paths, dt, noise * clean.std()
        self.values = clean + self.sigma * rng.normal(size=clean.shape)

    def ring_down_bound(self):
        """The least mean square error of each pole, with unknown complex amplitudes."""
        times, shapes = np.arange(len(self.paths))[:, None] * self.dt, self.structure.shapes
        basis = np.linalg.qr(np.hstack([self.paths.real, self.paths.imag]))[0]
        slopes = np.einsum("tj,jc->tcj", times * self.paths, shapes)
        slopes = np.concatenate([slopes.real, -slopes.imag], axis=2)
        slopes -= np.tensordot(basis, np.tensordot(basis.T, slopes, 1), 1)
        information = np.einsum("tci,tcj->ij", slopes, slopes) / self.sigma**2
        return np.linalg.inv(information).diagonal().reshape(2, -1).sum(axis=0)

    def ambient_bound(self, bins=8192):
        """The same under white forcing, among all state-space models of this order (Whittle).

        Their spectra are a constant plus Σ Re-like terms cⱼ gⱼᵀ z / (1 − νⱼ z) and their adjoints.
        """
        steps, shapes = np.exp(self.structure.poles * self.dt), self.structure.shapes
        z = np.exp(-1j * np.pi * (np.arange(bins) + 0.5) / bins)[:, None, None]
        unit = np.eye(shapes.shape[1])

        def term(residue, step, power=1):
            half = sum(
                r * (z / (1 - s * z)) ** power
                for r, s in [(residue, step), (residue.conj(), np.conj(step))]
            )
            return half + half.conj().transpose(0, 2, 1)

        spectrum, slopes, others = self.sigma**2 * unit + 0 * z, [], []
        for step, shape in zip(steps, shapes, strict=True):
            # The covariance of a path at lag k > 0 is weight · step^(k − 1) and its conjugate.
            weight = (1 - (1 - abs(step) ** 2) / (1 - step**2)) / 2
            outer = np.outer(shape, shape)
            spectrum = spectrum + 2 * weight.real * outer + term(weight * step * outer, step)
            slopes += [term(k * weight * step**2 * self.dt * outer, step, 2) for k in (1, 1j)]
            for side in unit:
                pairs = np.outer(shape, side), np.outer(side, shape)
                others += [term(k * pair + 0j, step) for k in (1, 1j) for pair in pairs]
        others += [np.outer(a, b) + np.outer(b, a) + 0 * z for a in unit for b in unit]
        whitener = np.linalg.inv(np.linalg.cholesky(spectrum))

        def scores(changes):
            flat = (whitener @ np.array(changes) @ whitener.conj().transpose(0, 2, 1)).reshape(
                len(changes), -1
            )
            return np.hstack([flat.real, flat.imag]).T

        slopes, others = scores(slopes), scores(others)
        others /= np.linalg.norm(others, axis=0)
        slopes -= others @ np.linalg.lstsq(others, slopes, rcond=1e-9)[0]
        information = slopes.T @ slopes * len(self.values) / (2 * bins)
        return np.linalg.inv(information).diagonal().reshape(-1, 2).sum(axis=1)


FLAWED = ["a noisy gain", "a noisy gain and a floor", "gusts", "a burst", "400 driven samples"]


def flawed_record(flaw, rng):
    """Two modes in two channels at 50 Hz, with one of `FLAWED`."""
    structure = Structure.draw(rng, 2, 2)
    if "gain" in flaw:
        record = structure.ring_down(rng, 1000, 0.02, 0.002 * ("floor" in flaw))
        record.values *= 1 + 0.05 * rng.normal(size=(1000, 2))
    elif flaw == "gusts":
        gusts = np.exp(np.repeat(rng.normal(size=12), 500))
        record = structure.ambient(rng, 6000, 0.02, 0.05, gusts=gusts)
    else:
        record = structure.ambient(rng, 6000 if flaw == "a burst" else 400, 0.02, 0.05)
    if flaw == "a burst":
        record.values[2000:2030] += 5 * record.values.std() * rng.normal(size=(30, 2))
    return record


def laboratory_record(rng, modes=11, seconds=240):
    """Poles, and five channels at 64 Hz, with the flaws of a real test that no linear model has.

    The force is coloured and gusty, stiffness drifts, higher modes and the sensors' noise pass an
    anti-aliasing filter, three channels are velocities, and the sensors are slightly nonlinear.
    """
    dt, samples = 1 / 256, 256 * (seconds + 60)
    hertz = np.append(2 + 21 * (np.arange(modes) + rng.uniform(0.1, 0.9, modes)) / modes, [41, 55])
    poles = 2 * np.pi * hertz * (1j - rng.uniform(0.001, 0.004, len(hertz)))

    def coloured(memory, rows):
        values = scipy.signal.lfilter([1], [1, -memory], rng.normal(size=(rows, samples)))
        return values / values.std(axis=1, keepdims=True)

    forces = rng.normal(size=(len(poles), 4)) @ coloured(0.9, 4) * np.exp(0.3 * coloured(0.999, 1))
    turns = np.exp(1j * np.outer(poles.imag, 2e-4 * dt * np.cumsum(coloured(0.9999, 1))))
    paths = turns * [
        scipy.signal.lfilter([1], [1, -np.exp(pole * dt)], force)
        for pole, force in zip(poles, forces / turns, strict=True)
    ]
    shapes = rng.normal(size=(5, len(poles)))
    velocities = (shapes[:3] @ paths).real
    values = np.vstack([velocities, (shapes[3:] @ (poles[:, None] * paths + forces / dt)).real])
    values /= values.std(axis=1, keepdims=True)
    values += 0.005 * values**2 + 0.02 * rng.normal(size=values.shape) + 0.02 * coloured(0.998, 5)
    return poles[:modes], scipy.signal.decimate(values, 4).T[-64 * seconds :]


def forced_system(rng, modes, inputs, outputs):
    """A random discrete SciPy system of oscillating modes, with a direct term, at a step of 1."""
    angles = 2.6 * (np.arange(modes) + rng.uniform(0.2, 0.8, modes)) / modes
    poles = rng.uniform(0.85, 0.99, modes) * np.exp(1j * angles)
    step = scipy.linalg.block_diag(*([[z.real, -z.imag], [z.imag, z.real]] for z in poles))
    sizes = (2 * modes, inputs), (outputs, 2 * modes), (outputs, inputs)
    return scipy.signal.StateSpace(step, *(rng.normal(size=size) for size in sizes), dt=1)


def slow_binary(rng, samples, hold=20):
    return np.repeat(rng.choice([-1.0, 1.0], samples // hold + 1), hold)[:samples]
