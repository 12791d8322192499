"""Makes large imports cheaper."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Around imports that stay. They make no garbage, and most of the models that they define are never used."""
    gc.disable()
    try:
        from pydantic import BaseModel

        BaseModel.model_config["defer_build"] = True
        try:
            yield
        finally:
            BaseModel.model_config.pop("defer_build", None)
    finally:
        gc.freeze()
        gc.enable()


def build_own_models() -> None:
    """Those that `loading` put off, so that no call has to wait for one."""
    from pydantic import BaseModel

    models = BaseModel.__subclasses__()
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("neta."):
            model.model_rebuild(raise_errors=False)
