"""The sessions that a driver has out: getting them to workers, and noticing which have died."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from nbflow.model.errors import InputError, NbflowError
from nbflow.store.remote_jobs import ENDED, Status
from nbflow.worker.remote.transport import Session, Survey, Transport

CHECK_SECONDS = 2
LOST_SECONDS = 20  # A worker that can't beat has stopped its tasks well before this.


@dataclass
class _Watched:
    session: Session
    beats: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    waits: str = ""


class Sessions:
    """It knows nothing of the database. Methods that return reasons name sessions to end."""

    def __init__(self, transport: Transport, before_sending: Callable[[], None]) -> None:
        self._transport, self._before_sending = transport, before_sending
        self._watched: dict[str, _Watched] = {}
        self._unsent: dict[str, Session] = {}
        self._finished: list[str] = []
        self._send_after = 0.0

    def names(self) -> list[str]:
        return list(self._watched)

    def waits(self, name: str) -> str:
        return self._watched[name].waits if name in self._watched else ""

    def watch(self, session: Session, is_claimed: bool) -> None:
        if session.name not in self._watched:
            self._watched[session.name] = _Watched(session)
            if not is_claimed:
                self._unsent[session.name] = session

    def drop(self, name: str) -> None:
        """Leaves it running."""
        self._watched.pop(name, None)
        self._unsent.pop(name, None)

    def drop_run(self, run: int) -> None:
        for name, each in list(self._watched.items()):
            if each.session.job.run.id == run:
                self.drop(name)

    def finish(self, name: str) -> None:
        self.drop(name)
        self._finished.append(name)

    def clean_up(self) -> None:
        with suppress(NbflowError):  # The rest wait for the next turn.
            while self._finished:
                self._transport.finish(self._finished.pop())

    def excuse_silence(self) -> None:
        """While the database is away, workers can't beat either."""
        for each in self._watched.values():
            each.heard_at = time.monotonic()

    def send(self) -> dict[str, str]:
        refused: dict[str, str] = {}
        while self._unsent and time.monotonic() >= self._send_after:
            names = list(islice(self._unsent, self._transport.batch_size))
            batch = {name: self._unsent.pop(name) for name in names}
            try:
                self._before_sending()
                self._transport.send(*batch.values())
            except InputError as error:
                refused |= dict.fromkeys(batch, str(error))
            except NbflowError as error:
                self._send_after = time.monotonic() + CHECK_SECONDS
                self._unsent |= batch  # The others get their turn first.
                for name in self._unsent:
                    self._watched[name].waits = str(error)
                break
        return refused

    def check(self, statuses: Mapping[str, Status]) -> dict[str, str]:
        now, dead = time.monotonic(), {}
        unclaimed: list[Session] = []
        claimed: list[Session] = []
        for name, each in list(self._watched.items()):
            status = statuses.get(name)
            if status is None or status.holder == ENDED:
                self.finish(name)
            elif status.holder is not None:
                claimed.append(each.session)
                self._unsent.pop(name, None)
                if status.beats != each.beats:
                    each.beats, each.heard_at, each.waits = status.beats, now, ""
                elif now - each.heard_at > LOST_SECONDS:
                    worker = status.holder.partition(" ")[0]
                    dead[name] = f"Its worker, {worker}, was lost: silent for {LOST_SECONDS} s"
            elif name not in self._unsent:
                unclaimed.append(each.session)
        try:
            survey = self._transport.survey(unclaimed, claimed)
        except NbflowError as error:
            survey = Survey({each.name: str(error) for each in unclaimed}, {})
        for name, reason in survey.waits.items():
            self._watched[name].waits = reason
        return dead | survey.failures
