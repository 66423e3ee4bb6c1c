"""Operators from other libraries' models. Importing this imports none of those libraries.

`koopspace.interop.pot` has POT's interface, and `.torch` and `.jax` the distance as a loss.
"""

from koopspace.interop._deeptime import from_deeptime
from koopspace.interop._kooplearn import from_kooplearn
from koopspace.interop._pydmd import from_pydmd
from koopspace.interop._state_space import from_control, from_scipy

__all__ = ["from_control", "from_deeptime", "from_kooplearn", "from_pydmd", "from_scipy"]
