from collections.abc import Callable

def njit(
    signature: str, /, **options: object
) -> Callable[[Callable[..., None]], Callable[..., None]]: ...
