"""Warnings that point at the caller's code."""

import os
import sys
import warnings
from pathlib import Path

from koopspace.errors import KoopspaceWarning

_PACKAGE = f"{Path(__file__).parent}{os.sep}"


def warn(message: str, category: type[KoopspaceWarning]) -> None:
    """Warn at the caller's line, however deep inside koopspace the cause was found."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
