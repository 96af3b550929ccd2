"""Runs jobs on this machine: a process for each Python task, a host for each notebook."""

from asyncio import TimerHandle
from collections.abc import Callable

from nbflow.model.messages import Begin, Idle, Job, JobKind, Message, Outcome, Ready, Step
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.system import memory
from nbflow.worker.attempts import Attempt
from nbflow.worker.executor import Report
from nbflow.worker.hosts import Host
from nbflow.worker.launchers import Forking, launch
from nbflow.worker.logs import Log
from nbflow.worker.processes import Child, not_started
from nbflow.worker.warm import WarmServers

_TASK = Begin(entry="nbflow.worker.task_process:main")
_HOST = Begin(entry="nbflow.worker.notebook_host:main")
_TRIGGERER = Begin(entry="nbflow.worker.triggerer:main")
_LINGER_SECONDS = 5  # How long a run that only waits keeps its fork server.
_OWN_TIMEOUT_SECONDS = 0.5  # A task gets this long to raise its timeout itself.


class LocalExecutor:
    def __init__(self, servers: WarmServers, report: Report) -> None:
        self.echo: Callable[[str], None] | None = None
        self._servers, self._report = servers, report
        self._attempts: dict[int, Attempt] = {}
        self._runs: dict[int, dict[str, _RunProcesses]] = {}  # By run, then version.
        self._triggerers: dict[str, tuple[Host, Forking]] = {}  # By version: runs share one.
        self._next_count: TimerHandle | None = None

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        attempt = self._attempts[job.id] = Attempt(self._servers.supervisor, job, task, self._done)
        attempt.echo = self.echo
        if not self._next_count:
            self._count_kills()
        try:
            self._start(attempt, dag, task)
        except OSError as error:
            how = f"The task's process {not_started(error)}"
            self._servers.supervisor.loop.call_soon(attempt.died, how)

    def _start(self, attempt: Attempt, dag: PinnedDag, task: TaskSpec | None) -> None:
        job = attempt.job
        if job.kind is JobKind.WATCH:
            self._triggerer(job.run.version, dag).start(attempt)
            return
        versions = self._runs.setdefault(job.run.id, {})
        if job.run.version not in versions:
            self._servers.renew_if_stale()
            for old in [version for version, each in versions.items() if not each.jobs]:
                versions.pop(old).close()
            versions[job.run.version] = _RunProcesses(self._servers, job.run.id, dag, self._report)
        versions[job.run.version].start(attempt, task)

    def stop(self, job: int, reason: str) -> None:
        if attempt := self._attempts.get(job):
            attempt.stop(reason)

    def release(self, run: int) -> None:
        for processes in self._runs.pop(run, {}).values():
            processes.close()

    def close(self) -> None:
        for run in list(self._runs):
            self.release(run)

    def _count_kills(self) -> None:
        self._next_count = None
        if self._attempts:
            memory.kills.count()
            loop = self._servers.supervisor.loop
            self._next_count = loop.call_later(memory.LOOK_SECONDS, self._count_kills)

    def _done(self, outcome: Outcome) -> None:
        job = self._attempts.pop(outcome.job).job
        if job.kind is JobKind.WATCH:
            if (found := self._triggerers.get(job.run.version)) and not found[0].attempts:
                host, server = self._triggerers.pop(job.run.version)
                host.close()
                server.retire()
        elif processes := self._runs.get(job.run.id, {}).get(job.run.version):
            processes.finished(job)
        self._report(outcome)

    def _triggerer(self, version: str, dag: PinnedDag) -> Host:
        if version not in self._triggerers:
            server = _dag_server(self._servers, dag)
            server.forkable = False  # It has one child, so a server would be a spare process.
            host = Host(launch(server, _TRIGGERER), dag, self._servers, "The triggerer")
            self._triggerers[version] = host, server
        return self._triggerers[version][0]


def _dag_server(servers: WarmServers, dag: PinnedDag, parent: Forking | None = None) -> Forking:
    step = Step("nbflow.worker.python_dags:load_pinned", dag)
    patience = servers.supervisor.project.settings.load_timeout
    return Forking(parent or servers.for_run(dag.source), step, patience)


class _RunProcesses:
    """The processes of one run, at one version of its DAG."""

    def __init__(self, servers: WarmServers, run: int, dag: PinnedDag, report: Report) -> None:
        self.jobs = 0
        self._servers, self._dag, self._report = servers, dag, report
        self._loop = servers.supervisor.loop
        self._server: Forking | None = None
        self._loaded = servers.loaded.pop(dag.source, None)
        self._spares: list[Child] = []
        self._hosts: dict[tuple[str, int], Host] = {}
        self._closing: dict[int, Host] = {}
        self._linger: TimerHandle | None = None
        supervisor = servers.supervisor
        path = supervisor.project.run_log_path(run)
        self._log = Log(path, supervisor.services.masker, syncer=supervisor.syncer)
        if self._loaded and self._loaded.server:
            self._log.write(self._loaded.server.tail)

    def start(self, attempt: Attempt, task: TaskSpec | None) -> None:
        job = attempt.job
        self.jobs += 1
        if task and job.task and task.notebook is not None:
            key = task.notebook, job.task.map_index
            self._host(key).start(attempt)
            if job.kind is JobKind.CLOSE_NOTEBOOK:
                self._closing[job.id] = self._hosts.pop(key)
        else:
            self._start_process(attempt)

    def finished(self, job: Job) -> None:
        self.jobs -= 1
        self._fork_ahead()  # So that the fork overlaps the driver's commit.
        if host := self._closing.pop(job.id, None):
            host.close()
        if self._server and not self.jobs and not self._linger:
            self._linger = self._loop.call_later(_LINGER_SECONDS, self._rest)

    def close(self) -> None:
        for host in self._hosts.values():
            host.close()
        self._retire_server()

    def _rest(self) -> None:
        self._linger = None
        if not self.jobs:
            self._retire_server()

    def _retire_server(self) -> None:
        while self._spares:
            self._spares.pop().kill()
        for server in filter(None, (self._server, self._loaded)):
            server.retire()
        self._server = self._loaded = None
        self._log.close()

    def _launcher(self) -> Forking:
        if self._dag.spec.kind == "notebook":
            return self._servers.for_loading()
        if self._server is None:
            self._server = _dag_server(self._servers, self._dag, self._loaded)
            first, *others = self._dag.spec.tasks or (None,)
            if not (others or (first and first.width)):
                self._server.forkable = False  # For one child, a server would only be in the way.
            self._server.on_output = self._log.write
        return self._server

    def _host(self, key: tuple[str, int]) -> Host:
        if key not in self._hosts or self._hosts[key].child.ended:
            child = launch(self._launcher() if key[0] else self._servers.hosts(), _HOST)
            self._hosts[key] = Host(child, self._dag, self._servers, "The notebook's process")
        return self._hosts[key]

    def _start_process(self, attempt: Attempt) -> None:
        self._spares = [each for each in self._spares if not each.ended]
        orders = _TASK
        if self._dag.spec.kind == "notebook":  # No server has loaded it.
            orders = Begin(
                (Step("nbflow.worker.python_dags:pin_spec", self._dag.spec),), _TASK.entry
            )
        child = self._spares.pop(0) if self._spares else launch(self._launcher(), orders)
        child.give(attempt.job)

        def hear(message: Message) -> None:
            match message:
                case Ready():
                    attempt.start_clock(_OWN_TIMEOUT_SECONDS)
                case Idle() if not attempt.finished:
                    self._report(message)
                case Outcome():
                    child.is_busy = False
                    child.drain_output()
                    attempt.finish(message)

        def ended(code: int | None) -> None:
            if child.pid is None and not child.fault:  # Its server failed, and `tail` says how.
                how = f"Loading the DAG file failed: the process {child.ending(code)}"
                attempt.died(how, child.tail)
            elif not attempt.finished:
                attempt.died(f"The task's process {child.ending(code)}")
            attempt.close_log()

        child.on_message, child.on_output, child.on_exit = hear, attempt.write, ended
        attempt.interrupt = lambda reason: self._loop.call_soon(child.terminate)
        if child.ready:
            attempt.start_clock(_OWN_TIMEOUT_SECONDS)
        if not self._spares:
            self._loop.call_soon(self._fork_ahead)

    def _fork_ahead(self) -> None:
        server = self._server
        # A file that can't be forked is imported for each task, and so not ahead of need.
        if server and server.server and server.server.ready and server.forkable:
            while len(self._spares) < 2:
                self._spares.append(launch(server, _TASK))
                self._spares[-1].is_busy = False
