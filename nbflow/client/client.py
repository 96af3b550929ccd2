"""`Client`, which imports each of its parts on first use, so that short commands stay quick."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from nbflow.system.host import require_posix
from nbflow.system.project import Project

if TYPE_CHECKING:
    from pathlib import Path

    from nbflow.client.backfills import Rerun
    from nbflow.client.connections import Connections
    from nbflow.client.dags import Dags
    from nbflow.client.pools import Pools
    from nbflow.client.reading import Moment
    from nbflow.client.runs import Runs
    from nbflow.client.scheduler import Scheduler
    from nbflow.client.schedules import Schedules
    from nbflow.client.search import Search
    from nbflow.client.sources import Target
    from nbflow.client.tasks import Tasks
    from nbflow.client.users import Users
    from nbflow.client.variables import Variables
    from nbflow.client.views import CheckReport, RunResult, RunView, Trial
    from nbflow.client.watching import Watcher
    from nbflow.model.masking import Masker
    from nbflow.model.spec import DagSpec
    from nbflow.store.database import Database
    from nbflow.store.signals import Listener


class Client:
    """A project's DAGs, runs and settings. Threads may share it. Reading starts no project.

    Its own methods work in this process, and return when the work is done. Those of its parts,
    such as `runs.trigger`, leave the work to the scheduler.
    """

    def __init__(self, project: Project | None = None) -> None:
        require_posix()
        self.project = project or Project.find()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    @cached_property
    def database(self) -> Database:
        from nbflow.store.database import Database

        return Database(self.project)

    @cached_property
    def dags(self) -> Dags:
        from nbflow.client.dags import Dags

        return Dags(self.database)

    @cached_property
    def runs(self) -> Runs:
        from nbflow.client.runs import Runs

        return Runs(self.database)

    @cached_property
    def tasks(self) -> Tasks:
        from nbflow.client.tasks import Tasks

        return Tasks(self.database)

    @cached_property
    def schedules(self) -> Schedules:
        from nbflow.client.schedules import Schedules

        return Schedules(self.database)

    @cached_property
    def scheduler(self) -> Scheduler:
        from nbflow.client.scheduler import Scheduler

        return Scheduler(self.project, lambda: self.database)

    @cached_property
    def variables(self) -> Variables:
        from nbflow.client.variables import Variables

        return Variables(self.database)

    @cached_property
    def connections(self) -> Connections:
        from nbflow.client.connections import Connections

        return Connections(self.database)

    @cached_property
    def pools(self) -> Pools:
        from nbflow.client.pools import Pools

        return Pools(self.database)

    @cached_property
    def users(self) -> Users:
        from nbflow.client.users import Users

        return Users(self.database)

    @cached_property
    def search(self) -> Search:
        from nbflow.client.search import Search

        return Search(self.database)

    def exists(self) -> bool:
        """Whether anything has been recorded for the project."""
        return self.database.exists()

    def listen(self) -> Listener:
        """Hears of changes, by the topics in `nbflow.store.signals`. This starts a project."""
        return self.database.listen()

    def masker(self) -> Masker:
        """Hides the project's secrets in text that doesn't come from a view."""
        from nbflow.store import secrets

        return secrets.masker(self.database)

    def check(self, paths: Sequence[Target] = ()) -> CheckReport:
        """Loads files and folders, by default dags/. No task runs, and nothing is recorded."""
        from nbflow.client.checking import check

        return check(self.project, paths)

    def load(
        self, target: Target, dag_id: str | None = None, subdir: Target | None = None
    ) -> DagSpec:
        """The DAG of a file or an id, as its file gives it now."""
        from nbflow.client.sources import current

        return current(self.database, target, dag_id, subdir).spec

    def run(
        self,
        target: Target,
        *,
        dag_id: str | None = None,
        date: Moment | None = None,
        conf: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        resume: bool = False,
        run_id: str | None = None,
        output: Target | None = None,
        subdir: Target | None = None,
        mark_success: str | None = None,
        watcher: Watcher | None = None,
        with_xcoms: bool = True,
    ) -> RunResult:
        """Runs a file or a DAG id to its end. An interrupt cancels it; a failure raises nothing.

        Text in `params` takes the type of its default. `resume` goes on with the run that has
        this `run_id` or `date`, else with the latest. In a new run, the tasks whose ids match the
        pattern `mark_success` succeed without running.
        """
        from msgspec.structs import replace

        from nbflow.client import sources
        from nbflow.scheduler.foreground import Foreground

        with Foreground(self.project) as foreground:
            finish_loading = sources.begin_loading(foreground, target, dag_id, subdir)
            from nbflow.client.local import LocalRuns, checked_output, copy_notebook
            from nbflow.client.starting import Overrides

            local, overrides = LocalRuns(foreground, watcher), Overrides.of(conf, params)
            loaded, dag = finish_loading()
            copy = checked_output(self.project.root, dag.spec, output) if output else None
            if resume:
                run, steps = local.resume(loaded, dag, overrides, run_id or date)
            else:
                run, steps = local.start(loaded, dag, overrides, date, run_id, mark_success), []
        result = self.runs.result(run.dag_id, run.run_id, steps, with_xcoms)
        if copy and result.notebook:
            copy_notebook(result.notebook, copy)
            return replace(result, notebook=str(copy))
        return result

    def backfill(
        self,
        target: Target,
        start: Moment,
        end: Moment,
        rerun: Rerun = "none",
        max_active_runs: int | None = None,
        conf: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        watcher: Watcher | None = None,
        **alterations: Any,
    ) -> list[RunView]:
        """Runs each tick of a period, and returns each one's run. See `runs.backfill`."""
        from nbflow.client import sources
        from nbflow.scheduler.foreground import Foreground

        with Foreground(self.project) as foreground:
            finish_loading = sources.begin_loading(foreground, target, None, None)
            from nbflow.client.alterations import Alterations
            from nbflow.client.backfills import Backfill
            from nbflow.client.local import LocalRuns
            from nbflow.client.starting import Overrides

            overrides, altered = Overrides.of(conf, params), Alterations(**alterations)
            backfill = Backfill(start, end, rerun, max_active_runs, overrides, altered)
            loaded, dag = finish_loading()
            return LocalRuns(foreground, watcher).backfill(loaded, dag, backfill)

    def try_task(
        self,
        target: Target,
        task_id: str,
        run_id: str | None = None,
        map_index: int | None = None,
        *,
        conf: Mapping[str, Any] | None = None,
        subdir: Target | None = None,
        render_only: bool = False,
        echo: Callable[[str], None] | None = None,
    ) -> Trial:
        """Runs or renders one task, and records nothing.

        `run_id` is a date or a run's id. If that run exists, the task can read its XComs.
        `echo` gets the output as it comes, in place of the result's `log`.
        """
        from nbflow.client import sources
        from nbflow.scheduler.foreground import Foreground

        with Foreground(self.project) as foreground:
            finish_loading = sources.begin_loading(foreground, target, None, subdir)
            from nbflow.client.trials import try_task

            _, dag = finish_loading()
            return try_task(
                foreground, dag, task_id, run_id, map_index, conf or {}, render_only, echo
            )

    def create_example(self) -> Path:
        """Starts the project with a notebook, its data and a Python DAG. Returns the notebook."""
        from nbflow.client.example import create_example

        return create_example(self.project)

    def migrate(self) -> str:
        """Creates or upgrades the database, and says where it is."""
        url = self.database.engine.url
        return str(url.database if self.database.is_sqlite else url)

    def reset(self) -> None:
        """Deletes all that is recorded: runs, variables, connections, pools and pause states."""
        from nbflow.client.resetting import reset

        reset(self.database)
