"""The project's background scheduler."""

from nbflow.client.reading import reading
from nbflow.client.views import SchedulerStatus
from nbflow.model.states import RunState
from nbflow.scheduler import daemon
from nbflow.store import history
from nbflow.store.database import Database


class Scheduler:
    def __init__(self, database: Database) -> None:
        self._database = database

    def status(self) -> SchedulerStatus:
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
            log=found.log,
            running_runs=counts.get(RunState.RUNNING, 0),
            queued_runs=counts.get(RunState.QUEUED, 0),
        )

    def start(self) -> SchedulerStatus:
        """Returns once it runs. From now on Jupyter starts it again when it is down."""
        daemon.start(self._database)
        return self.status()

    def stop(self) -> bool:
        """Returns whether it was running. Tasks that are running finish."""
        was_running = daemon.status(self._database).running
        daemon.stop(self._database)
        return was_running

    def serve(self) -> None:
        """Is the scheduler, in this process, until Ctrl-C or SIGTERM."""
        from nbflow.scheduler import service

        service.main()

    def drive_queued(self) -> None:
        """Has queued runs run although no scheduler does. Schedules stay off."""
        daemon.ensure_driver(self._database)
