"""Picks the executor that the settings name."""

from nbflow.system.project import Project
from nbflow.worker.executor import Executor, Report
from nbflow.worker.local import LocalExecutor
from nbflow.worker.remote.transport import Transport
from nbflow.worker.warm import WarmServers


def local_executor(servers: WarmServers, report: Report) -> Executor:
    if not servers.supervisor.project.settings.storage_url:
        return LocalExecutor(servers, report)
    from nbflow.worker.mirror import MirroredExecutor

    return MirroredExecutor(servers, report)


def configured_executor(servers: WarmServers, report: Report) -> Executor:
    project, local = servers.supervisor.project, local_executor(servers, report)
    if not project.settings.is_remote:
        return local
    from nbflow.worker.remote.executor import RemoteExecutor

    return RemoteExecutor(servers.supervisor, _transport(project), local, report)


def _transport(project: Project) -> Transport:
    if project.settings.executor == "kubernetes":
        from nbflow.worker.remote.pods import PodTransport

        return PodTransport(project)
    from nbflow.worker.remote.celery_app import CeleryTransport

    return CeleryTransport(project)
