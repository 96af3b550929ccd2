"""What an alert needs before it can be delivered, so that a gap shows before the first failure."""

from collections.abc import Iterable

from nbflow.client.views import View
from nbflow.store import connections
from nbflow.store.database import Database
from nbflow.system.airflow_options import option_text


class MissingConnection(View):
    conn_id: str
    conn_type: str


def missing_connections(database: Database, targets: Iterable[str]) -> list[MissingConnection]:
    needed = filter(None, (_connection_for(database, target.strip()) for target in targets))
    return [each for each in dict.fromkeys(needed) if not connections.get(database, each.conn_id)]


def _connection_for(database: Database, target: str) -> MissingConnection | None:
    kind, _, name = target.partition(":")
    match kind.lower():
        case "http" | "https":
            return None
        case "slack":
            return MissingConnection("slack_api_default", "slack")
        case "conn":
            return MissingConnection(name.strip(), "http")
    if "@" in target and not option_text(database.project.root, "smtp", "smtp_host"):
        return MissingConnection("smtp_default", "smtp")
    return None
