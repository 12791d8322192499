"""A session's turns: where each began, what its calls changed, and which of them were taken back."""

from msgspec import Struct, field
from msgspec.structs import fields

from neta.neo.base.messages import Message
from neta.neo.base.schema import Json

# A command that runs for longer may name a file, as a test run does, while the person saves that very file.
BRIEF_SECONDS = 2
CHANGES_VERSION = 1


class Moment(Struct):
    """What the model knew at one time. A list of messages only grows, so its length then is enough."""

    history: list[Message]
    length: int
    rewrites: int
    files: dict[str, str]
    changed: set[str]


class CallChanges(Struct):
    """A stored format: what one call did to the files. The works are `neta.repo.work.Work`, as JSON."""

    call: str
    title: str
    root: str
    finished: bool = False  # if not, Neo was killed during the call
    brief: bool = False  # too short for a person to be likely to have saved a file meanwhile
    works: list[Json] = field(default_factory=list)  # in the repository
    aside: list[Json] = field(default_factory=list)  # in files that git does not see
    lasting: list[str] = field(default_factory=list)  # what nothing can take back, in words
    version: int = CHANGES_VERSION

    @classmethod
    def read(cls, record: Json) -> "CallChanges":
        """A newer version's further keys are passed over. Whoever acts on it looks at `version`."""
        return cls(**{one.name: record[one.name] for one in fields(cls)})


class SavedTurn(Struct):
    title: str  # the start of its prompt
    start: Moment
    recorded: bool  # whether its calls were watched
    calls: dict[str, CallChanges] = field(default_factory=dict)
    end: Moment | None = None  # while it is undone
    way_back: list[CallChanges] = field(default_factory=list)  # whose undoing is its redo
