import subprocess
import sys


def test_importing_the_adapters_imports_no_adapted_library():
    libraries = {"control", "deeptime", "kooplearn", "ot", "pydmd", "scipy.signal", "torch"}
    libraries |= {"array_api_compat", "jax"}
    code = f"import sys, koopspace.interop.pot; print(*{libraries} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == []
