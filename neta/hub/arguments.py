"""What an owner tells the hub that it starts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HubArguments:
    """Passed as JSON. An older launcher may start a newer hub, so no field is renamed, and a new one has a default."""

    id: str
    directory: str
    socket: str
    listener: int  # descriptors that the hub inherits
    lock: int
    restarted: bool
    bare: bool
    mux: str | None = None
    confines: bool = False  # what `writers.confine` is where the settings leave it unset
    holds: bool = False
