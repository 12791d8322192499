"""How long to wait before a failed request is sent again, and when to give up."""

import os

from msgspec import Struct

from neta.neo.providers.errors import ProviderError

BACKOFF_SECONDS = (0.5, 1, 2, 4, 8, 15, 30)  # together just over a minute, which most rate limits are counted by
QUICK_RETRIES = 4
LONGEST_WAIT = 60
SLOW_RETRY_SECONDS = 30


class Patience(Struct):
    seconds: float  # of waiting, for an overloaded provider
    retries: int = 0
    waited: float = 0

    def pause(self, error: ProviderError) -> float | None:
        """None if it is time to give up."""
        backoff = BACKOFF_SECONDS[min(self.retries, len(BACKOFF_SECONDS) - 1)]
        left = self.seconds - self.waited
        if error.overloaded:
            most = len(BACKOFF_SECONDS) + self.seconds / SLOW_RETRY_SECONDS
            # After the first tries, a busy server's "in a second" must not use up the rest.
            pause = error.wait if error.wait is not None and self.retries < QUICK_RETRIES else None
            pause = max(error.wait or 0, min(backoff, left)) if pause is None else pause
            hopeful = left > 0 and pause <= left
        else:
            # neta can move a worker that is at a rate limit to another backend, which beats waiting.
            lasting = error.kind == "rate_limit" and "NETA_WORKER_ID" not in os.environ
            most = len(BACKOFF_SECONDS) if lasting else QUICK_RETRIES
            pause = backoff if error.wait is None else error.wait
            hopeful = error.retry and pause <= LONGEST_WAIT
        if not hopeful or self.retries >= most:
            return None
        self.retries += 1
        self.waited += pause
        return pause

    def outlook(self) -> str:
        left = self.seconds - self.waited
        return f"{left / 60:.0f} min" if left >= 90 else f"{left:.0f} s"
