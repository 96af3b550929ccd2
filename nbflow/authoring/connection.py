"""How to reach an outside system, as user code sees it."""

import json
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import msgspec

from nbflow.authoring import bridge
from nbflow.authoring.exceptions import AirflowNotFoundException
from nbflow.model import connection_formats as formats
from nbflow.model.errors import InputError, NotFound
from nbflow.model.masking import Masker, connection_secrets
from nbflow.model.records import ConnectionRecord

# By name, so that no system's module is imported before a connection of its type is used.
HOOKS = {
    "aws": "nbflow.operators.s3.hook:S3Hook",
    "email": "nbflow.operators.email:SmtpHook",
    "gcpbigquery": "nbflow.operators.bigquery.hook:BigQueryHook",
    "google_cloud_platform": "nbflow.operators.bigquery.hook:BigQueryHook",
    "hive_cli": "nbflow.operators.hive:HiveCliHook",
    "hiveserver2": "nbflow.operators.hive:HiveServer2Hook",
    "http": "nbflow.operators.http:HttpHook",
    "https": "nbflow.operators.http:HttpHook",
    "mariadb": "nbflow.operators.sql.mysql:MySqlHook",
    "mysql": "nbflow.operators.sql.mysql:MySqlHook",
    "postgres": "nbflow.operators.sql.postgres:PostgresHook",
    "s3": "nbflow.operators.s3.hook:S3Hook",
    "sftp": "nbflow.operators.sftp:SFTPHook",
    "slack": "nbflow.operators.slack.hooks:SlackHook",
    "slackwebhook": "nbflow.operators.slack.hooks:SlackWebhookHook",
    "smtp": "nbflow.operators.email:SmtpHook",
    "spark": "nbflow.operators.spark:SparkSubmitHook",
    "sqlite": "nbflow.operators.sql.sqlite:SqliteHook",
    "ssh": "nbflow.operators.ssh:SSHHook",
}


class Connection:
    """Made from its parts or from a `uri`. `Connection.get` looks one up in the project."""

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id, self.conn_type = conn_id or "", conn_type or "generic"
        self.host, self.port, self.schema = host, port, schema
        self.login, self.password = login, password
        self.extra = json.dumps(extra) if isinstance(extra, dict) else extra
        if uri:
            if any((conn_type, host, login, password, schema, port, extra)):
                raise InputError(f"Give connection {conn_id!r} a `uri` or its parts, not both.")
            vars(self).update(msgspec.structs.asdict(formats.from_uri(self.conn_id, uri)))
        self.description = description

    def __repr__(self) -> str:
        return self.conn_id

    @classmethod
    def get(cls, conn_id: str) -> "Connection":
        if found := cls.find(conn_id):
            return found
        raise AirflowNotFoundException(
            f"The connection {conn_id!r} isn't defined. Add it with `nbflow connections add "
            f"{conn_id} --conn-uri ...`, or set AIRFLOW_CONN_{str(conn_id).upper()}."
        )

    get_connection_from_secrets = get

    @classmethod
    def find(cls, conn_id: str | None) -> "Connection | None":
        record = bridge.services().get_connection(conn_id) if conn_id else None
        return None if record is None else cls.from_record(record)

    @classmethod
    def from_record(cls, record: ConnectionRecord) -> "Connection":
        return cls(**msgspec.structs.asdict(record))

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> "Connection":
        return cls.from_record(formats.from_json(conn_id or "", value))

    @classmethod
    def from_uri(cls, uri: str, conn_id: str | None = None) -> "Connection":
        return cls(conn_id, uri=uri)

    @property
    def record(self) -> ConnectionRecord:
        return ConnectionRecord(*(getattr(self, name) for name in ConnectionRecord.__match_args__))

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return formats.parse_extra(self.conn_id, self.extra)

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        extra = self.extra_dejson
        for key, value in extra.items():
            if nested and isinstance(value, str):
                with suppress(ValueError):
                    extra[key] = json.loads(value)
        return extra

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value

    def get_uri(self) -> str:
        return formats.to_uri(self.record)

    def to_dict(self) -> dict[str, Any]:
        return {"conn_id": self.conn_id, **formats.to_json(self.record), "extra": self.extra_dejson}

    def as_json(self) -> str:
        given = {key: value for key, value in self.to_dict().items() if value and key != "conn_id"}
        return json.dumps(given)

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        """The hook for this type of connection, which uses this very connection."""
        conn_type = formats.normal_type(self.conn_type)
        if conn_type not in HOOKS:
            remedy = f"Give {self.conn_id!r} one of these types: {', '.join(HOOKS)}."
            raise NotFound.among("hook for connections of type", conn_type, HOOKS, remedy)
        hook_class = resolve_name(HOOKS[conn_type])
        hook = hook_class(**{hook_class.conn_name_attr: self.conn_id, **(hook_params or {})})
        hook.connection = self
        return hook

    def test_connection(self) -> tuple[bool, str]:
        """Whether the system lets us in, and a message with no secret in it."""
        try:
            worked, message = self.get_hook().test_connection()
        except Exception as error:
            worked, message = False, str(error) or type(error).__name__
        return worked, Masker(connection_secrets(self.record)).mask(message)


def test_connection(connection: str | ConnectionRecord) -> tuple[bool, str]:
    """Tries a connection by its id, or a record that need not be saved, from any project."""
    if isinstance(connection, str):
        return Connection.get(connection).test_connection()
    return Connection.from_record(connection).test_connection()
