"""Pictures of spectra, transport plans, collections and mode shapes. Needs the extra `plot`.

Every plot draws on `ax=`, or on a new figure, and returns the Matplotlib axes. Bad input is refused
before anything is drawn, and labels are shown exactly as they are written.
"""

from koopspace._extras import needs_extra

with needs_extra("plot"):
    from koopspace.plot._collections import distance_matrix, embedding
    from koopspace.plot._modes import eigenfunction, mode, mode_on_grid, mode_on_mesh
    from koopspace.plot._response import frequency_response
    from koopspace.plot._shapes import mode_shape
    from koopspace.plot._spectra import atoms, interpolation, transport, unit_disc
    from koopspace.plot._stabilization import stabilization
    from koopspace.plot._tracks import tracks

__all__ = [
    "atoms",
    "distance_matrix",
    "eigenfunction",
    "embedding",
    "frequency_response",
    "interpolation",
    "mode",
    "mode_on_grid",
    "mode_on_mesh",
    "mode_shape",
    "stabilization",
    "tracks",
    "transport",
    "unit_disc",
]
