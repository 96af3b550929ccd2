"""DAGs: the catalog, each one's graph, grid and code, and pausing."""

import builtins
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from nbflow.client import sources, summaries
from nbflow.client.graphs import graph_of, most_pressing
from nbflow.client.reading import Reading, editing, reading, refuse_if_running
from nbflow.client.summaries import RECENT_RUNS, summary
from nbflow.client.views import (
    AssetView,
    Code,
    DagDetail,
    DagSummary,
    Graph,
    Grid,
    GridRow,
)
from nbflow.model.base import utcnow
from nbflow.model.catalog import DagRecord
from nbflow.model.errors import Conflict, InputError, LoadError, NotFound
from nbflow.model.services import RunQuery
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import RunState, TaskState
from nbflow.scheduler.upkeep import trash
from nbflow.store import dag_files, dags, history, run_edits, runs, signals, tables, versions
from nbflow.store.database import Database

MISSED_SHOWN = 100
EVENTS_SHOWN = 20
_RUNS_SEARCHED = 200


class Dags:
    """Only `survey` and `discover` load files. The rest show what is recorded, and run no code."""

    def __init__(self, database: Database) -> None:
        self._database, self._project = database, database.project

    def ids(self) -> builtins.list[str]:
        if not self._database.exists():
            return []
        with self._database.read() as db:
            return dags.ids(db)

    def list(
        self,
        recent: int = RECENT_RUNS,
        search: str = "",
        limit: int | None = None,
        *,
        next_runs: bool = True,
    ) -> builtins.list[DagSummary]:
        """By id. Each word of `search` must be in a DAG's id, description, tags or owners."""
        if not self._database.exists():
            return []
        words = search.split()
        with reading(self._database) as look:
            near = dags.mentioning(look.db, words) if words else dags.find(look.db, limit=limit)
            found = [record for record in near if summaries.has_words(record.outline, words)]
            return [summary(look, record, recent, next_run=next_runs) for record in found[:limit]]

    def run_lately(self, limit: int) -> builtins.list[DagSummary]:
        """The `limit` DAGs that ran last, by id."""
        if not self._database.exists():
            return []
        with reading(self._database) as look:
            found = dags.run_lately(look.db, limit)
            return [summary(look, record) for record in found]

    def matching(
        self, pattern: str, tags: Collection[str], only_active: bool, paused: bool | None
    ) -> builtins.list[str]:
        """The ids that hold `pattern`, read as by SQL's ILIKE, of DAGs with any of `tags`."""
        if not self._database.exists():
            return []
        with self._database.read() as db:
            return dags.matching(db, pattern, tags, only_active, paused)

    def records(self, dag_ids: Collection[str] | None = None) -> builtins.list[DagRecord]:
        """What is stored of each, which is far quicker to get than its summary."""
        if not self._database.exists():
            return []
        with self._database.read() as db:
            return dags.find(db) if dag_ids is None else dags.named(db, dag_ids)

    def summaries(self, records: Iterable[DagRecord]) -> builtins.list[DagSummary]:
        """Without their recent runs."""
        if not self._database.exists():
            return []
        with reading(self._database) as look:
            return [summary(look, record, 0) for record in records]

    def errors(self) -> builtins.list[LoadError]:
        """Why files in dags/ didn't load."""
        if not self._database.exists():
            return []
        with self._database.read() as db:
            return dag_files.errors(db)

    def survey(
        self, subdir: sources.Target | None = None, *, next_runs: bool = True
    ) -> tuple[builtins.list[DagSummary], builtins.list[LoadError]]:
        """The DAGs and the errors that dags/, or another folder, gives now."""
        from nbflow.scheduler import catalog, claims

        if subdir is None:
            catalog.refresh(self._database)
            return self._present(next_runs), self.errors()
        paths = sources.files_in(self._project, Path(os.path.abspath(subdir)))
        specs, errors = claims.combine(sources.load_files(self._project, paths))
        paused = {dag.dag_id: dag.paused for dag in self.records()}
        records = (
            DagRecord(each.dag_id, "", each.file, each, True, paused.get(each.dag_id, True))
            for each in specs
        )
        return [summary(None, record) for record in records], errors

    def discover(
        self, target: sources.Target, subdir: sources.Target | None = None, reload: bool = True
    ) -> str:
        """Records a DAG as its file gives it now, and returns its id."""
        path = sources.file_named(target)
        if not (path or subdir):
            return sources.discover(self._database, str(target), reload).dag_id
        dag = sources.load_target(self._database, target, None, subdir)
        with editing(self._database, signals.DAGS, create=True) as look:
            dags.register(look.db, dag, utcnow())
        return dag.spec.dag_id

    def scheduled(self, target: sources.Target) -> str:
        """Like `discover`, but a notebook stands for its schedule, if it has just one."""
        from nbflow.scheduler import catalog

        if path := sources.file_named(target):
            catalog.refresh(self._database)
            file = self._project.relative(path)
            outlines = (each.outline for each in self.records(self.of_file(path)) if each.in_folder)
            found = [spec.dag_id for spec in outlines if spec.source_file == file]
            if len(found) > 1:
                raise InputError(
                    f"{file} gives several DAGs: {', '.join(found)}. Name one of them."
                )
            target = found[0] if found else target
        return self.discover(target)

    def of_file(self, path: sources.Target) -> builtins.list[str]:
        """The recorded DAGs that this file defines, or whose notebook it is."""
        if not self._database.exists():
            return []
        file = self._project.relative(Path(path))
        with reading(self._database) as look:
            specs = [record.outline for record in dags.holding(look.db, file)]
            if not any(file in (spec.file, spec.source_file) for spec in specs):
                # Another file may have taken its id since it ran.
                latest = history.latest_runs(look.db, RunQuery(limit=_RUNS_SEARCHED))
                specs = [look.spec(run.version) for run in latest]
        return sorted({spec.dag_id for spec in specs if file in (spec.file, spec.source_file)})

    def resolve(self, target: sources.Target, dag_id: str | None = None) -> str:
        """The id of a recorded DAG. Of a file's several DAGs, that is the one that ran last."""
        path = sources.file_named(target)
        with reading(self._database) as look:
            if path is None or dag_id:
                return look.dag(dag_id or str(target)).dag_id
            latest = {each: look.latest_run(each) for each in self.of_file(path)}
        if not latest:
            raise NotFound(f"{target} has no runs yet. `nbflow run {target}` makes one.")
        return max(latest, key=lambda each: run.id if (run := latest[each]) else 0)

    def get(self, dag_id: str, upcoming: int = 5) -> DagDetail:
        with reading(self._database) as look:
            record = look.dag(dag_id)
            return DagDetail(
                summary(look, record),
                look.masked(look.spec(record.version)),
                summaries.next_runs(record, upcoming),
                dags.missed(look.db, dag_id, MISSED_SHOWN),
                summaries.owed(record),
            )

    def graph(self, dag_id: str, run_id: str | None = None) -> Graph:
        """As a run saw it, with that run's states. By default the latest run, if there is one."""
        with reading(self._database) as look:
            run = look.latest_run(dag_id) if run_id is None else look.run(dag_id, run_id)
            if run is None:
                return graph_of(look.spec(look.dag(dag_id).version))
            tasks = look.task_views(run, look.tasks(run))
            return graph_of(look.spec(run.version), look.run_view(run), tasks)

    def grid(self, dag_id: str, limit: int = 25, offset: int = 0) -> Grid:
        """Tasks by runs, for the `limit` runs with the latest dates after skipping `offset`."""
        if limit < 1 or offset < 0:
            raise InputError("A grid needs a limit of 1 or more, and an offset of 0 or more.")
        with reading(self._database) as look:
            current = look.spec(look.dag(dag_id).version)
            query = RunQuery((dag_id,), newest_first=True, limit=limit + 1, offset=offset)
            found = runs.find(look.db, query)
            shown = found[:limit][::-1]
            states: dict[str, dict[int, set[TaskState]]] = defaultdict(lambda: defaultdict(set))
            for run, task_id, state in history.task_states(look.db, [each.id for each in shown]):
                states[task_id][run].add(state)
            views = [look.run_view(each) for each in shown]
        tasks = {task.task_id: task for task in current.tasks}
        tasks |= {task_id: TaskSpec(task_id) for task_id in sorted(states.keys() - tasks.keys())}
        rows = [
            GridRow(
                task_id,
                task.group,
                task.width is not None,
                [most_pressing(states[task_id].get(each.id, ())) for each in shown],
            )
            for task_id, task in tasks.items()
        ]
        return Grid(dag_id, views, rows, current.groups, len(found) > limit)

    def pinned(self, dag_id: str, run_id: str | None = None) -> PinnedDag:
        """The DAG's current version, or the one that a run saw."""
        with reading(self._database) as look:
            return versions.pinned(look.db, _version(look, dag_id, run_id))

    def code(self, dag_id: str, run_id: str | None = None) -> Code:
        """The same version's source."""
        with reading(self._database) as look:
            version = _version(look, dag_id, run_id)
            dag = versions.pinned(look.db, version)
            return Code(dag.spec.source_file, dag.spec.kind, look.masked(dag.source), version)

    def pause(self, dag_id: str) -> None:
        with editing(self._database, signals.DAGS) as look:
            dags.set_paused(look.db, dag_id, True, utcnow())

    def unpause(self, dag_id: str) -> int:
        """Returns how many runs it is owed. `get` tells that beforehand."""
        with editing(self._database, signals.DAGS) as look:
            record = look.dag(dag_id)
            if not record.in_folder:
                raise Conflict(
                    f"{record.problem or f'{record.file} is not in dags/, so it has no schedule.'} "
                    "Put it in dags/, or give a notebook a schedule with `nbflow schedule`."
                )
            dags.set_paused(look.db, dag_id, False, utcnow())
        return summaries.owed(record)

    def delete(self, dag_id: str) -> int:
        """Forgets a DAG and its runs, and returns how many those were. Its file stays."""
        with editing(self._database, signals.DAGS, signals.RUNS) as look:
            record = look.dag(dag_id)
            refuse_if_running(runs.find(look.db, RunQuery((dag_id,), states=(RunState.RUNNING,))))
            deleted = run_edits.delete(look.db, tables.runs.c.dag_id == dag_id)
            dags.delete(look.db, record, utcnow())
        trash.remove_runs(self._project, deleted)
        return len(deleted)

    def assets(self) -> builtins.list[AssetView]:
        """Each asset or dataset, with the tasks that update it and the DAGs that wait for it."""
        if not self._database.exists():
            return []
        producers, consumers = defaultdict(builtins.list), defaultdict(builtins.list)
        with reading(self._database) as look:
            for record in dags.with_assets(look.db):
                awaited = record.outline.schedule.assets
                for asset in awaited.all_assets() if awaited else ():
                    consumers[asset].append(record.dag_id)
                for task in look.spec(record.version).tasks:
                    for asset in task.outlets:
                        producers[asset].append((record.dag_id, task.task_id))
            return [
                AssetView(
                    asset,
                    producers[asset],
                    consumers[asset],
                    [*map(look.masked, history.recent_asset_events(look.db, asset, EVENTS_SHOWN))],
                )
                for asset in sorted(producers | consumers)
            ]

    def _present(self, next_runs: bool) -> builtins.list[DagSummary]:
        """Leaves out DAGs of which only the history remains."""
        if not self._database.exists():
            return []
        with reading(self._database) as look:
            return [
                summary(look, record, 0, next_run=next_runs)
                for record in dags.find(look.db)
                if not record.problem
                if record.in_folder or (self._project.root / record.file).exists()
            ]


def _version(look: Reading, dag_id: str, run_id: str | None) -> str:
    return look.dag(dag_id).version if run_id is None else look.run(dag_id, run_id).version
