"""From an `aws` connection to a boto3 session and its clients."""

from functools import cache, cached_property
from typing import Any

from nbflow.authoring.connection import Connection
from nbflow.operators.clients import CONNECT_TIMEOUT, ClientHook, load_client


@cache
def _api_descriptions() -> Any:
    return load_client("botocore.loaders").create_loader()


def _core_session() -> Any:
    """Each session would otherwise spend a tenth of a second reading the same descriptions."""
    session = load_client("botocore.session").get_session()
    session.register_component("data_loader", _api_descriptions())
    return session


class AwsBaseHook(ClientHook):
    """The login and password are the access key. Without them, boto3 finds its own."""

    conn_name_attr = "aws_conn_id"
    default_conn_name = "aws_default"
    conn_type = "aws"

    def __init__(
        self,
        aws_conn_id: str | None = default_conn_name,
        verify: bool | str | None = None,
        region_name: str | None = None,
        client_type: str = "s3",
        resource_type: str | None = None,
        config: Any = None,
    ) -> None:
        super().__init__()
        self.aws_conn_id, self.client_type = aws_conn_id, resource_type or client_type
        self.resource_type = resource_type
        self.verify, self._region_name, self.config = verify, region_name, config

    @cached_property
    def connection(self) -> Connection:
        # A mistyped id must not fall back on whatever account this machine is logged in to.
        if self.aws_conn_id in (None, self.default_conn_name):
            return Connection.find(self.aws_conn_id) or Connection(self.aws_conn_id, "aws")
        return self.get_connection(self.get_conn_id())

    @property
    def region_name(self) -> str | None:
        return self._region_name or self.extras.get("region_name")

    def get_session(self, region_name: str | None = None) -> Any:
        boto3, to, extras = load_client("boto3"), self.connection, self.extras
        extras.refuse("assume_role_method", "s3_config_file", "session_kwargs")
        session = boto3.Session(
            to.login or extras.get("aws_access_key_id"),
            to.password or extras.get("aws_secret_access_key"),
            extras.get("aws_session_token"),
            region_name=region_name or self.region_name,
            profile_name=extras.get("profile_name"),
            botocore_session=_core_session(),
        )
        return self._assume_role(session) if "role_arn" in extras else session

    def _assume_role(self, session: Any) -> Any:
        """A session whose keys are renewed, as a task may outlive them."""
        keys = load_client("botocore.credentials")
        fetcher = keys.AssumeRoleCredentialFetcher(
            lambda service, **given: session.client(service, **self._client_settings(service)),
            session.get_credentials(),
            self.extras["role_arn"],
            {"RoleSessionName": "nbflow", **self.extras.table("assume_role_kwargs")},
        )
        inner = _core_session()
        inner._credentials = keys.DeferredRefreshableCredentials(
            fetcher.fetch_credentials, "assume-role"
        )
        return load_client("boto3").Session(botocore_session=inner, region_name=session.region_name)

    def get_credentials(self, region_name: str | None = None) -> Any:
        return self.get_session(region_name).get_credentials().get_frozen_credentials()

    def _client_settings(self, service: str) -> dict[str, Any]:
        config_class, extras = load_client("botocore.config", "boto3").Config, self.extras
        wanted = self.config or extras.table("config_kwargs")
        if isinstance(wanted, dict):
            if wanted.get("signature_version") == "unsigned":
                wanted = wanted | {"signature_version": load_client("botocore").UNSIGNED}
            wanted = config_class(**wanted)
        # Standard mode backs off and tries again when it is throttled or cut off.
        ours = config_class(connect_timeout=CONNECT_TIMEOUT, retries={"mode": "standard"})
        return {
            "endpoint_url": self._endpoint(service),
            "verify": extras.flag_or_path("verify") if self.verify is None else self.verify,
            "config": ours.merge(wanted),
        }

    def _endpoint(self, service: str) -> str | None:
        to, extras = self.connection, self.extras
        own = extras.table("service_config").get(service, {})
        if endpoint := own.get("endpoint_url") or extras.get("endpoint_url") or extras.get("host"):
            return str(endpoint).strip()
        if not to.host or not ("://" in to.host or "." in to.host or to.port):
            return None
        # Airflow ignores the host, and so sends a private store's data to Amazon.
        address = to.host if "://" in to.host else f"https://{to.host}"
        return f"{address}:{to.port}" if to.port else address

    def _watched(self, client: Any) -> Any:
        """Every request of a client passes through one method, paginators' and transfers' too."""
        call = client._make_api_call

        def named_call(operation: str, arguments: dict[str, Any]) -> Any:
            place = "/".join(arguments[key] for key in ("Bucket", "Key") if arguments.get(key))
            with self.naming(place and f"s3://{place}"):
                return call(operation, arguments)

        client._make_api_call = named_call
        return client

    @cached_property
    def conn(self) -> Any:
        with self.naming():
            settings = self._client_settings(self.client_type)
            return self._watched(self.get_session().client(self.client_type, **settings))

    @cached_property
    def resource(self) -> Any:
        with self.naming():
            settings = self._client_settings(self.client_type)
            resource = self.get_session().resource(self.client_type, **settings)
        self._watched(resource.meta.client)
        return resource

    def get_conn(self) -> Any:
        return self.resource if self.resource_type else self.conn

    @property
    def conn_region_name(self) -> str:
        return str(self.conn.meta.region_name)
