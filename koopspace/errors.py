"""Exceptions and warnings. Each exception derives from `KoopspaceError` and from a built-in."""

__all__ = [
    "ConditioningWarning",
    "ConvergenceWarning",
    "EmptySpectrumError",
    "FilteredModesWarning",
    "GlitchWarning",
    "InvalidCostError",
    "InvalidTypeError",
    "InvalidValueError",
    "KoopspaceError",
    "KoopspaceWarning",
    "MissingExtraError",
    "RankWarning",
    "SizeLimitError",
    "SpaceMismatchError",
    "StorageError",
    "TransposedWarning",
]


class KoopspaceError(Exception):
    """Base of every exception that koopspace raises on purpose."""


class InvalidValueError(KoopspaceError, ValueError):
    """An argument has the right type and a value that cannot work."""


class InvalidTypeError(KoopspaceError, TypeError):
    """An argument is the wrong kind of object."""


class SpaceMismatchError(InvalidValueError):
    """Two objects act on different spaces, so they can be neither compared nor combined."""


class EmptySpectrumError(InvalidValueError):
    """A system has no spectral atom, so it has no distance to anything."""


class InvalidCostError(InvalidValueError):
    """A ground cost returned something other than finite, non-negative numbers."""


class SizeLimitError(InvalidValueError):
    """A job is past a stated size limit, and was refused before any work was done."""


class StorageError(InvalidValueError):
    """A file or document cannot be read, or an object cannot be written to one."""


class MissingExtraError(KoopspaceError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class KoopspaceWarning(UserWarning):
    """Base of every warning that koopspace gives."""


class ConditioningWarning(KoopspaceWarning):
    """Rounding alone can move some eigenvalues by more than the gaps between them."""


class ConvergenceWarning(KoopspaceWarning):
    """An iteration stopped before it met its tolerance."""


class FilteredModesWarning(KoopspaceWarning):
    """A feature map discards a large share of the signal."""


class GlitchWarning(KoopspaceWarning):
    """Samples that are clipped, frozen or wildly off both neighbours were left out."""


class TransposedWarning(KoopspaceWarning):
    """An array looks as if time ran along its second axis."""


class RankWarning(KoopspaceWarning):
    """The data support no mode, or more modes than an estimator has room for."""
