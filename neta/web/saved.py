"""The page's own small files. Each names its format, and is replaced whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from neta.base.errors import Refused
from neta.base.files import write_private, writing
from neta.base.locks import locked
from neta.store.page import page_file

FORMAT = 1


class _Header(BaseModel):
    format: int


class PageFile(BaseModel):
    model_config = ConfigDict(extra="allow")  # what a later release adds within this format is kept
    name: ClassVar[str]
    if_deleted: ClassVar[str]

    format: int = FORMAT

    @classmethod
    def read(cls) -> Self:
        file = page_file(cls.name)
        try:
            data = file.read_bytes()
            if (found := _Header.model_validate_json(data).format) > FORMAT:
                raise Refused(f"{file} is in format {found}, from a newer neta. Upgrade neta to use it.")
            return cls.model_validate_json(data)
        except FileNotFoundError:
            return cls()
        except ValidationError as error:
            raise Refused(f"{file} is damaged, and was left as it is. If you delete it, {cls.if_deleted}.") from error

    @classmethod
    @contextmanager
    def editing(cls) -> Iterator[Self]:
        with locked(page_file(f"{cls.name}.lock")):
            yield (content := cls.read())
            with writing(page_file(cls.name)):
                write_private(page_file(cls.name), content.model_dump_json())
