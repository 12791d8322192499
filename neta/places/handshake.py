"""The first call on a link. Its shape never changes, so that any two versions can tell that they differ."""

from dataclasses import dataclass

from neta.places.link import Method

PROTOCOL = 2  # raised with any change to `messages`, for two builds that bear one version


@dataclass(frozen=True)
class Hello:
    lease_seconds: float
    deadline_seconds: float


@dataclass(frozen=True)
class Greeting:
    protocol: int
    version: str


HELLO: Method[Hello, Greeting] = Method("hello", Hello, Greeting)
