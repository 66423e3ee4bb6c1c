from collections.abc import Callable

from numba import types as types

def njit(
    signature: str | tuple[types.Type, ...], /, **options: object
) -> Callable[[Callable[..., None]], Callable[..., None]]: ...
