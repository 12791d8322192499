"""The writer slot: one holder, and a first-come queue."""


class WriterSlot:
    def __init__(self) -> None:
        self._line: list[str] = []

    @property
    def holder(self) -> str | None:
        return self._line[0] if self._line else None

    @property
    def queue(self) -> list[str]:
        return self._line[1:]

    def request(self, claimant: str) -> None:
        if claimant not in self._line:
            self._line.append(claimant)

    def leave(self, claimant: str) -> None:
        """Give up the slot, or a place in the queue."""
        if claimant in self._line:
            self._line.remove(claimant)
