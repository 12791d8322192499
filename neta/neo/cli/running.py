"""The step from a command's imports to its work."""

import gc
from collections.abc import Callable, Coroutine
from typing import Any


def run_to_end(work: Callable[..., Coroutine[Any, Any, int]], *arguments: Any) -> int:
    import anyio

    gc.freeze()  # what is imported stays, so neither a collection nor the exit need look through it
    gc.set_threshold(10_000)  # with fewer collections still, old request bodies would pile up
    gc.enable()
    return anyio.run(work, *arguments)
