"""What is known of the shell at one point of a command: its folder and its variables."""

import os
import re

from neta.confine.guard import tables
from neta.confine.guard.words import (
    ANYTHING,
    NAME,
    NUMBER,
    Objection,
    is_literal,
    is_numeric,
    mark_for,
    quote,
    refuse_hidden_command,
)

_VALUE_LIMIT = 4_000


class Scope:
    def __init__(self, cwd: str | None, scratch: list[str], variables: dict[str, str], texts: set[str]) -> None:
        self.cwd = cwd
        self.scratch = scratch
        self.variables = variables
        self.texts = texts  # the variables that have been given more than a number, on any way; all copies share it

    @classmethod
    def initial(cls, cwd: str, scratch: list[str]) -> "Scope":
        variables = {"HOME": os.path.expanduser("~")} | ({"NETA_SCRATCH": scratch[0]} if scratch else {})
        return cls(cwd, [os.path.realpath(folder) for folder in scratch], variables, set())

    def copy(self) -> "Scope":
        return Scope(self.cwd, self.scratch, dict(self.variables), self.texts)

    def for_new_shell(self) -> "Scope":
        """A child sees only exported variables, so the values of all but those that it inherits become uncertain."""
        inherited = ("HOME", "NETA_SCRATCH")
        variables = {n: v if n in inherited else mark_for(v, NAME) for n, v in self.variables.items() if n != "@"}
        return Scope(self.cwd, self.scratch, variables, self.texts)

    def merge(self, other: "Scope") -> None:
        """Keep only what is true whichever of the two ways the command took."""
        if self.cwd != other.cwd:
            self.cwd = None
        self.doubt_cwd()
        for name in self.variables.keys() | other.variables.keys():
            if self.value(name) != other.value(name):
                self.variables[name] = mark_for(self.value(name), other.value(name))

    def value(self, name: str) -> str:
        if name in ("?", "#", "$", "!", "RANDOM", "LINENO", "SECONDS", "PIPESTATUS"):
            return NUMBER
        if name == "*" or name.isdigit():
            name = "@"
        return self.variables.get(name, ANYTHING if name in tables.SET_BY_THE_SHELL else NAME)

    def is_number(self, name: str) -> bool:
        """Whether it is safe to count with. What the shell inherited is trusted to be."""
        given = name in self.texts or name in tables.SET_BY_THE_SHELL or name == "*" or name.isdigit()
        return is_numeric(self.value(name)) or not given

    def assign(self, name: str, value: str) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise Objection(f"{quote(name)} is not a plain variable name")
        if re.fullmatch(tables.DANGEROUS_VARIABLE, name) and not re.fullmatch(
            tables.HARMLESS_SETTING, f"{name}={value}"
        ):
            raise Objection(f"setting {quote(name)} can change what a program runs or writes")
        refuse_hidden_command(value[:_VALUE_LIMIT])
        if not is_numeric(value):
            self.texts.add(name)
        self.variables[name] = value if len(value) <= _VALUE_LIMIT else ANYTHING

    def enter(self, folder: str) -> None:
        self.cwd = None if ".." in folder.split("/") or folder.startswith("-") else self._absolute(folder)

    def doubt_cwd(self) -> None:
        """Past this point commands run even if the last `cd` failed."""
        if self.cwd and not os.path.isdir(self.cwd):
            self.cwd = None

    def check_write(self, target: str, writer: str) -> None:
        if target in tables.HARMLESS_TARGETS:
            return
        if path := self._absolute(target.replace(NUMBER, "0")):
            path = os.path.realpath(path)
            if any(path == folder or path.startswith(f"{folder}/") for folder in self.scratch):
                return
        raise Objection(f"{writer} writes to {quote(target)}" + (", outside $NETA_SCRATCH" if self.scratch else ""))

    def _absolute(self, path: str) -> str | None:
        if not path or not is_literal(path):
            return None
        return path if path.startswith("/") else self.cwd and os.path.join(self.cwd, path)
