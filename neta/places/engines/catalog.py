"""The engine of each kind of place."""

from neta.base.errors import Refused
from neta.places.engines.container import Container
from neta.places.engines.engine import Command, Engine
from neta.places.engines.kubernetes import Kubernetes
from neta.places.engines.slurm import Slurm
from neta.places.engines.ssh import Ssh
from neta.settings.model import PlaceKind, Settings

ENGINES: dict[PlaceKind, type[Engine]] = {
    "ssh": Ssh,
    "container": Container,
    "slurm": Slurm,
    "kubernetes": Kubernetes,
    "command": Command,
}


def engine_of(settings: Settings, name: str) -> Engine:
    if (place := settings.places.get(name)) is None:
        raise Refused(f"The place {name} is not in the settings, or is not trusted. Put it back, or run `neta trust`.")
    return ENGINES[place.kind](name, place)
