"""The order that `after` asks for."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter


def find_cycle(after: Mapping[str, Sequence[str]]) -> list[str] | None:
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        return list(error.args[1])
    return None
