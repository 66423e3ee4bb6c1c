"""A linear state-space model of a signal, with the errors of its eigenvalues."""

from typing import final

from attrs import frozen

from koopspace.typing import Array, ComplexArray, FloatArray


@final
@frozen(eq=False, kw_only=True)
class Realization:
    """A state s, a row of r numbers with unit covariance, that follows s ↦ s · `step`.

    Attributes
    ----------
    step, readout
        The (r, r) matrix of one step of `dt` seconds, and the (r, width) matrix that takes the
        state to the signal.
    multipliers
        The eigenvalues of `step`.
    covariance, pseudo_covariance
        E[δᵢ δ̄ⱼ] and E[δᵢ δⱼ] for the errors δ of the multipliers.
    predictability, chance
        For each entry of the state, artanh of its correlation with the past, and the most that an
        accident would give.
    """

    step: Array
    readout: Array
    dt: float
    multipliers: ComplexArray
    covariance: Array
    pseudo_covariance: Array
    predictability: FloatArray
    chance: FloatArray
