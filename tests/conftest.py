import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

_seeded = {"deadline": None, "derandomize": True, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("brief", max_examples=8, **_seeded)
settings.register_profile("quick", max_examples=40, **_seeded)
settings.register_profile("slow", max_examples=10_000, **_seeded)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def public_data():
    """Load a public data set from the folder named by KOOPSPACE_DATA; skip if there is none."""

    def load(name):
        if "KOOPSPACE_DATA" not in os.environ:
            pytest.skip(f"set KOOPSPACE_DATA to a folder that holds {name}.npz")
        return np.load(Path(os.environ["KOOPSPACE_DATA"]) / f"{name}.npz")

    return load
