"""From a connection to Google's client."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from nbflow.authoring.connection import Connection
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client
from nbflow.operators.sql.hook import DbApiHook

_PACKAGE = "google-cloud-bigquery"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_RETRY_SECONDS = 120  # The client's own ten minutes would hide a server that is down.

Table = dict[str, Any]


def google_module(module: str) -> Any:
    return load_client(f"google.{module}", _PACKAGE)


class BigQuerySession(DbApiHook):
    """Signs in with the extra `keyfile_dict` or `key_path`, or else as this machine's account."""

    conn_name_attr = "gcp_conn_id"
    default_conn_name = "google_cloud_default"
    conn_type = "gcpbigquery"
    name_quote = "`"

    def __init__(
        self,
        gcp_conn_id: str = default_conn_name,
        use_legacy_sql: bool | None = None,
        location: str | None = None,
        priority: str | None = None,
        labels: dict[str, str] | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        project_id: str | None = None,
        bigquery_conn_id: str | None = None,
        api_resource_configs: Table | None = None,
        **options: Any,
    ) -> None:
        super().__init__(bigquery_conn_id or gcp_conn_id, **options)
        self.use_legacy_sql, self.location, self.priority = use_legacy_sql, location, priority
        self.labels, self.impersonation_chain = labels, impersonation_chain
        self._project_id, self.api_resource_configs = project_id, api_resource_configs or {}

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        if conn_id == cls.default_conn_name:
            return Connection.find(conn_id) or Connection(conn_id, "google_cloud_platform")
        return super().get_connection(conn_id)

    @cached_property
    def _identity(self) -> tuple[Any, str | None]:
        extras = self.extras
        extras.refuse("key_secret_name", "credential_config_file", "idp_issuer_url")
        scopes = [each.strip() for each in extras.get("scope", _SCOPE).split(",")]
        if extras.flag("is_anonymous"):
            return google_module("auth.credentials").AnonymousCredentials(), None
        with self.naming():
            account = google_module("oauth2.service_account").Credentials
            if "keyfile_dict" in extras:
                own = account.from_service_account_info(extras.table("keyfile_dict"), scopes=scopes)
            elif "key_path" in extras:
                own = account.from_service_account_file(extras["key_path"], scopes=scopes)
            else:
                own, project = google_module("auth").default(scopes)
                return self._impersonate(own, scopes), project
        return self._impersonate(own, scopes), own.project_id

    def _impersonate(self, credentials: Any, scopes: list[str]) -> Any:
        if not (chain := self.impersonation_chain or self.extras.get("impersonation_chain")):
            return credentials
        *through, target = map(str.strip, chain.split(",") if isinstance(chain, str) else chain)
        return google_module("auth.impersonated_credentials").Credentials(
            credentials, target, scopes, through
        )

    def get_credentials(self) -> Any:
        return self._identity[0]

    @property
    def project_id(self) -> str:
        if not (project := self._project_id or self.extras.get("project") or self._identity[1]):
            raise InputError(f"Give a project_id, or the extra project in {self.get_conn_id()!r}.")
        return str(project)

    @property
    def patience(self) -> Table:
        """For each request: the client backs off on a rate limit or a server's error."""
        extras = self.extras
        seconds = extras.number("retry_seconds", _RETRY_SECONDS)
        retry = google_module("cloud.bigquery").DEFAULT_RETRY.with_deadline(seconds)
        return {"retry": retry, "timeout": extras.number("timeout", 2 * CONNECT_TIMEOUT)}

    def get_client(self, project_id: str | None = None, location: str | None = None) -> Any:
        endpoint = self.extras.get("api_endpoint")
        return google_module("cloud.bigquery").Client(
            project_id or self.project_id,
            self.get_credentials(),
            location=location or self.location or self.extras.get("location"),
            client_options={"api_endpoint": endpoint} if endpoint else None,
        )

    def probe(self) -> None:
        with self.naming():
            timeout = self.patience["timeout"]
            list(self.get_client().list_datasets(max_results=1, retry=None, timeout=timeout))
