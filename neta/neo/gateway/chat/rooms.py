"""The chat services' side of the daemon, as the queues and the routes see it."""

from collections.abc import Mapping
from pathlib import Path

from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.neo.base.schema import Json
from neta.neo.config.model import Gateway
from neta.neo.config.routing import chat_settings
from neta.neo.gateway.chat.connecting import ServiceLink
from neta.neo.gateway.chat.outbox import ChatOutbox
from neta.neo.gateway.chat.questions import ChatQuestions
from neta.neo.gateway.chat.service import ChatService
from neta.neo.gateway.chat.store import ChatStore
from neta.neo.gateway.chat.teams import RoomTeams, repository_of
from neta.neo.gateway.log import DaemonLog
from neta.neo.gateway.records import GatewayStore, RoomMessage


def check_repositories(gateway: Gateway, workspace: Path, read_only: bool) -> None:
    for number, binding in enumerate(gateway.bindings):
        name = f"gateway.bindings[{number}].repository"
        try:
            repository = repository_of(binding, workspace)
        except RuntimeError as error:
            raise Refused(f"{name} starts with the home of a user who does not exist. Give its whole path.") from error
        if repository and read_only:
            raise Refused(f"{name} starts teams, which write. Take it out, or leave out --read-only.")
        if repository and not Path(repository).is_dir():
            raise Refused(f"{name} is {repository}, which is no folder. Give the path of a repository.")


class ChatRooms:
    def __init__(
        self,
        tasks: TaskGroup,
        gateway: Gateway,
        workspace: Path,
        services: Mapping[str, ChatService],
        records: GatewayStore,
        log: DaemonLog,
    ) -> None:
        self._log, self.store = log, ChatStore(records.database)
        self._allowed = {
            name: {str(user).strip() for user in one.allow} for name, one in chat_settings(gateway).items()
        }
        self.links = [ServiceLink(name, service, log) for name, service in services.items()]
        self.outbox = ChatOutbox(tasks, services, self.store, log)
        self.questions = ChatQuestions(self.store, self.outbox)
        self.teams = RoomTeams(tasks, gateway, workspace, self.store, self.outbox, self.questions, log)

    def allows(self, channel: str, user: str) -> bool:
        return user in self._allowed.get(channel, ())

    def reply_to(self, message: RoomMessage) -> None:
        """Only what a service brought is answered there: an envelope that came over HTTP proves nothing."""
        if message.sender and message.state != "cancelled" and self.allows(message.envelope.channel, message.sender):
            failure = f"This did not finish. {message.error}" if message.state == "failed" else None
            text = "\n\n".join(filter(None, [message.reply, failure]))
            self.outbox.say(message.envelope, text.strip() or "Neo has finished, and said nothing.")

    def health(self) -> Json:
        return {
            link.name: {
                "connected": not link.problem,
                "problem": link.problem and self._log.redacted(link.problem),
                "unsent": self.store.unsent(link.name),
            }
            for link in self.links
        }
