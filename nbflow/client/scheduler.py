"""The project's background scheduler. Database code is imported late, so `start` can overlap it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from nbflow.model.states import RunState
from nbflow.scheduler.launching import Candidate
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.client.views import SchedulerStatus
    from nbflow.store.database import Database


class Scheduler:
    def __init__(self, project: Project, database: Callable[[], Database]) -> None:
        self._project, self._open = project, database

    @property
    def _database(self) -> Database:
        """Only on use, so that wrong settings can't keep the scheduler from being stopped."""
        return self._open()

    def status(self) -> SchedulerStatus:
        from nbflow.client.reading import reading
        from nbflow.client.views import SchedulerStatus
        from nbflow.scheduler import daemon
        from nbflow.store import history

        counts: dict[RunState, int] = {}
        if self._database.exists():
            with reading(self._database) as look:
                counts = history.active_counts(look.db)
        found = daemon.status(self._database)
        leader = found.schedulers[0] if found.schedulers else None
        return SchedulerStatus(
            project=str(self._database.project.root),
            running=found.running,
            enabled=found.enabled,
            pid=leader.pid if leader else None,
            host=leader.host.partition("/")[0] if leader else None,
            started_at=leader.started_at if leader else None,
            beat_at=leader.beat_at if leader else None,
            log=found.log,
            running_runs=counts.get(RunState.RUNNING, 0),
            queued_runs=counts.get(RunState.QUEUED, 0),
        )

    def start(self) -> SchedulerStatus:
        """Returns once it runs. From now on Jupyter starts it again when it is down."""
        # A process begun in advance, perhaps for nothing, pays only while our own imports last.
        is_cold = "nbflow.scheduler.daemon" not in sys.modules
        with Candidate(self._project) if is_cold else nullcontext() as candidate:
            from nbflow.scheduler import daemon

            daemon.start(self._database, candidate)
        return self.status()

    def stop(self) -> bool:
        """Returns whether it was running. Tasks that are running finish."""
        from nbflow.scheduler import daemon

        return daemon.stop(self._project)

    def serve(self) -> None:
        """Is the scheduler, in this process, until Ctrl-C or SIGTERM."""
        from nbflow.scheduler import service

        service.main()

    def drive_queued(self) -> None:
        """Has queued runs run although no scheduler does. Schedules stay off."""
        from nbflow.scheduler import daemon

        daemon.ensure_driver(self._database)
