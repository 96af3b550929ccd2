"""Variables and connections that this process's environment gives. They beat stored ones."""

import os

from nbflow.model.records import ConnectionRecord

VARIABLE_PREFIXES = ("NBFLOW_VAR_", "AIRFLOW_VAR_")
CONNECTION_PREFIXES = ("NBFLOW_CONN_", "AIRFLOW_CONN_")


def variable(key: str) -> str | None:
    names = (prefix + key.upper() for prefix in VARIABLE_PREFIXES)
    return next((os.environ[name] for name in names if name in os.environ), None)


def connection(conn_id: str) -> ConnectionRecord | None:
    for prefix in CONNECTION_PREFIXES:
        if text := os.environ.get(prefix + conn_id.upper()):
            from nbflow.model.connection_formats import from_text

            return from_text(conn_id, text)
    return None
