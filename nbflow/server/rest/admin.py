"""Variables, connections and pools. No secret is ever sent back."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

from nbflow.client import Client
from nbflow.model.errors import Conflict, InputError
from nbflow.model.masking import MASK
from nbflow.model.records import ConnectionRecord
from nbflow.server.access import Role
from nbflow.server.rest.routing import Form, Index, Page, named, route

Optional = str | UnsetType | None


class Mask(Form):
    update_mask: list[str] = []

    def changes(self, body: Struct) -> dict[str, Any]:
        given = {name: value for name, value in asdict(body).items() if value is not UNSET}
        if unknown := set(self.update_mask) - set(body.__struct_fields__):
            raise InputError(f"update_mask names unknown fields: {', '.join(sorted(unknown))}.")
        return {name: value for name, value in given.items() if name in (self.update_mask or given)}


class Variable(Form):
    key: str
    value: str | UnsetType = UNSET
    description: Optional = UNSET


class VariableCollection(Struct):
    variables: list[Variable]
    total_entries: int


class Connection(Form):
    connection_id: str | UnsetType = UNSET
    conn_type: str | UnsetType = UNSET
    description: Optional = UNSET
    host: Optional = UNSET
    login: Optional = UNSET
    schema: Optional = UNSET
    port: Annotated[int, Meta(ge=0, le=65535)] | UnsetType | None = UNSET
    password: Optional = UNSET
    extra: Optional = UNSET


class ConnectionCollection(Struct):
    connections: list[Connection]
    total_entries: int


class PoolChange(Form):
    name: str | UnsetType = UNSET
    slots: Index | UnsetType = UNSET
    description: Optional = UNSET
    include_deferred: bool | UnsetType = UNSET


class Pool(Struct):
    name: str
    slots: int
    occupied_slots: int
    running_slots: int
    open_slots: int  # -1 for no limit.
    description: str | None
    include_deferred: bool = False
    queued_slots: int = 0  # A task that holds a slot counts as running.
    deferred_slots: int = 0


class PoolCollection(Struct):
    pools: list[Pool]
    total_entries: int


@route("GET", "/variables", Role.OP)
def list_variables(client: Client, query: Page) -> VariableCollection:
    found = _variables(client)
    return VariableCollection(query.of(list(found.values()), "key"), len(found))


@route("GET", "/variables/{variable_key}", Role.OP)
def get_variable(client: Client, variable_key: str) -> Variable:
    return named("variable", variable_key, _variables(client))


@route("POST", "/variables", Role.OP)
def set_variable(client: Client, body: Variable) -> Variable:
    if body.value is UNSET:
        raise InputError("A variable needs a value.")
    client.variables.set(body.key, body.value, body.description or None)
    return get_variable(client, body.key.strip())


@route("PATCH", "/variables/{variable_key}", Role.OP)
def change_variable(client: Client, variable_key: str, query: Mask, body: Variable) -> Variable:
    _same("key", body.key, variable_key)
    stored, changes = get_variable(client, variable_key), query.changes(body)
    if changes.get("value", stored.value) == stored.value:  # A masked one stays as it is.
        changes["value"] = client.variables.get(variable_key)
    return set_variable(client, replace(stored, **changes))


@route("DELETE", "/variables/{variable_key}", Role.OP)
def delete_variable(client: Client, variable_key: str) -> None:
    client.variables.delete(variable_key)


@route("GET", "/connections", Role.OP)
def list_connections(client: Client, query: Page) -> ConnectionCollection:
    found = [replace(each, extra=UNSET) for each in _connections(client).values()]
    page = query.of(found, "connection_id", "conn_type", "description", "host", "port")
    return ConnectionCollection(page, len(found))


@route("GET", "/connections/{connection_id}", Role.OP)
def get_connection(client: Client, connection_id: str) -> Connection:
    return named("connection", connection_id, _connections(client))


@route("POST", "/connections", Role.OP)
def add_connection(client: Client, body: Connection) -> Connection:
    if not (body.connection_id and body.conn_type):
        raise InputError("A connection needs a connection_id and a conn_type.")
    client.connections.add(_record(body))
    return get_connection(client, body.connection_id)


@route("PATCH", "/connections/{connection_id}", Role.OP)
def change_connection(
    client: Client, connection_id: str, query: Mask, body: Connection
) -> Connection:
    _same("connection_id", body.connection_id, connection_id)
    stored = get_connection(client, connection_id)
    client.connections.save(_record(replace(stored, **query.changes(body))))
    return get_connection(client, connection_id)


@route("DELETE", "/connections/{connection_id}", Role.OP)
def delete_connection(client: Client, connection_id: str) -> None:
    client.connections.delete(connection_id)


@route("GET", "/pools", Role.VIEWER)
def list_pools(client: Client, query: Page) -> PoolCollection:
    found = _pools(client)
    return PoolCollection(query.of(list(found.values()), "name", "slots"), len(found))


@route("GET", "/pools/{pool_name}", Role.VIEWER)
def get_pool(client: Client, pool_name: str) -> Pool:
    return named("pool", pool_name, _pools(client))


@route("POST", "/pools", Role.OP)
def add_pool(client: Client, body: PoolChange) -> Pool:
    if body.name in _pools(client):
        raise Conflict(f"The pool {body.name!r} exists already.")
    return get_pool(client, client.pools.load({body.name or "": Mask().changes(body)})[0].name)


@route("PATCH", "/pools/{pool_name}", Role.OP)
def change_pool(client: Client, pool_name: str, query: Mask, body: PoolChange) -> Pool:
    _same("name", body.name, pool_name)
    client.pools.load({pool_name: asdict(get_pool(client, pool_name)) | query.changes(body)})
    return get_pool(client, pool_name)


@route("DELETE", "/pools/{pool_name}", Role.OP)
def delete_pool(client: Client, pool_name: str) -> None:
    client.pools.delete(pool_name)


def _same(field: str, in_body: str | UnsetType, in_path: str) -> None:
    if in_body not in (UNSET, in_path):
        raise InputError(f"The body's {field} differs from the address's, and it can't be changed.")


def _variables(client: Client) -> dict[str, Variable]:
    return {
        v.key: Variable(v.key, MASK if v.value is None else v.value, v.description)
        for v in client.variables.list()
    }


def _connections(client: Client) -> dict[str, Connection]:
    return {
        c.conn_id: Connection(
            c.conn_id, c.conn_type, c.description, c.host, c.login, c.schema, c.port, extra=c.extra
        )
        for c in client.connections.list()
    }


def _record(connection: Connection) -> ConnectionRecord:
    fields = Mask().changes(connection)
    return ConnectionRecord(fields.pop("connection_id"), **fields)


def _pools(client: Client) -> dict[str, Pool]:
    return {
        pool.name: Pool(
            name=pool.name,
            slots=pool.slots,
            occupied_slots=pool.used,
            running_slots=pool.used,
            open_slots=max(pool.slots - pool.used, 0) if pool.slots >= 0 else -1,
            description=pool.description or None,
        )
        for pool in client.pools.list()
    }
