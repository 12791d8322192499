"""How far a worker's outcome has got on its way to the leader, and whose result the stored text is."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from neta.team.lifecycle import State


class News(StrEnum):
    """A worker's latest outcome, or its stall."""

    FRESH = "fresh"
    ANNOUNCED = "announced"  # an idle leader has been woken for it
    READ = "read"


class Delivery(BaseModel):
    """Stored."""

    model_config = ConfigDict(frozen=True)

    news: News = News.FRESH
    was_done: bool = False
    unread_result: bool = False  # it was revived before the leader had read its result
    earlier_result: bool = False  # its result is from before its last revival, which gave none
    later_failure: bool = False  # it had a result, and failed when it was revived

    @property
    def read(self) -> bool:
        return self.news is News.READ

    def marked(self, news: News) -> "Delivery":
        return self.model_copy(update={"news": news})

    def revived(self) -> "Delivery":
        return self.model_copy(update={"news": News.FRESH, "unread_result": not self.read, "later_failure": False})

    def failure_dismissed(self) -> "Delivery":
        return self.model_copy(update={"later_failure": False})

    def ended(self, state: State, earlier: str | None, reports: list[str]) -> tuple["Delivery", str]:
        """With the worker's result from now on. One that the leader has not read is carried into the next."""
        keeps_earlier = bool(earlier) and not reports and state is not State.DONE
        delivery = Delivery(
            was_done=self.was_done or state is State.DONE,
            earlier_result=keeps_earlier,
            later_failure=state is State.FAILED and (keeps_earlier or self.was_done),
        )
        carried = [earlier] if earlier and (keeps_earlier or self.unread_result) else []
        return delivery, "\n\n".join([*carried, *reports])
