"""Assets (datasets, in Airflow 2): data that one task updates and other DAGs wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from nbflow.authoring import bridge
from nbflow.model.errors import InputError
from nbflow.model.records import AssetEvent, RunRecord
from nbflow.model.schedule import AssetCondition, asset_uri


class BaseAsset:
    def __and__(self, other: BaseAsset) -> AssetAll:
        return AssetAll(self, other)

    def __or__(self, other: BaseAsset) -> AssetAny:
        return AssetAny(self, other)


class Asset(BaseAsset):
    """It is known by its URI, or by its name if it has no URI."""

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
    ) -> None:
        known_as = uri or name
        if not isinstance(known_as, str) or not known_as.strip():
            raise InputError('An asset needs a name or a URI, as in Asset("s3://bucket/sales").')
        self.uri = asset_uri(known_as)
        self.name = name if name and uri else self.uri
        self.group, self.extra = group, extra or {}

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> Asset:
        """An asset that is defined elsewhere."""
        return Asset(uri or name)

    def __eq__(self, other: object) -> bool:
        return self.uri == (other.uri if isinstance(other, Asset) else other)

    def __hash__(self) -> int:
        return hash(self.uri)

    def __fspath__(self) -> str:
        return self.uri

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.uri!r})"


class Dataset(Asset):
    def __init__(self, uri: str, extra: dict[str, Any] | None = None, **others: Any) -> None:
        super().__init__(uri=uri, extra=extra, **others)


class AssetAlias(Asset):
    """Stands for whichever assets a task adds to it while it runs."""

    def __init__(self, name: str, *, group: str = "asset") -> None:
        super().__init__(name, f"alias:{name}", group=group)


class AssetAll(BaseAsset):
    mode: Literal["all", "any"] = "all"

    def __init__(self, *objects: BaseAsset) -> None:
        for each in objects:
            if not isinstance(each, BaseAsset):
                raise InputError(f"A schedule can wait only for assets, not for {each!r}.")
        self.objects = objects

    def assets(self) -> Iterator[Asset]:
        for each in self.objects:
            yield from each.assets() if isinstance(each, AssetAll) else [cast(Asset, each)]

    def condition(self) -> AssetCondition:
        uris = tuple(each.uri for each in self.objects if isinstance(each, Asset))
        parts = tuple(each.condition() for each in self.objects if isinstance(each, AssetAll))
        return parts[0] if len(parts) == 1 and not uris else AssetCondition(self.mode, uris, parts)


class AssetAny(AssetAll):
    mode = "any"


@dataclass
class Metadata:
    """A task yields this to attach `extra` to the event of one of its outlets."""

    asset: Asset | str
    extra: dict[str, Any] = field(default_factory=dict)
    alias: AssetAlias | str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.alias, str):
            self.alias = AssetAlias(self.alias)


def uri_of(asset: Asset | str) -> str:
    return asset.uri if isinstance(asset, Asset) else asset_uri(asset)


@dataclass
class Outlet:
    extra: dict[str, Any] = field(default_factory=dict)
    added: list[AssetEvent] = field(default_factory=list)

    def add(self, asset: Asset | str, extra: dict[str, Any] | None = None) -> None:
        self.added.append(AssetEvent(uri_of(asset), extra or {}))


class OutletEvents(dict[Asset | str, Outlet]):
    def __missing__(self, asset: Asset | str) -> Outlet:
        return self.setdefault(uri_of(asset), Outlet())

    def events(self, outlets: Iterable[Any]) -> Iterator[AssetEvent]:
        for asset in outlets:
            if isinstance(asset, AssetAlias):
                for event in (self.get(asset) or self[asset.name]).added:
                    yield from (event, AssetEvent(asset.uri, event.extra))
            elif isinstance(asset, Asset):
                for known_as in dict.fromkeys([asset.uri, asset.name]):  # For `Asset.ref`.
                    yield AssetEvent(known_as, self[asset].extra)


class Event:
    """One update of an asset, as a task sees it."""

    def __init__(self, record: AssetEvent, declared: Iterable[Any] = ()) -> None:
        same = (each for each in declared if isinstance(each, Asset) and each == record.asset)
        self.asset = self.dataset = next(same, None) or Asset(record.asset)
        self.uri, self.extra, self.timestamp = record.asset, record.extra, record.at
        self.source_dag_id, self.source_run_id = record.dag_id, record.run_id
        self.source_task_id, self.source_map_index = record.task_id, record.map_index

    @property
    def source_dag_run(self) -> Any:
        from nbflow.authoring.dag_run import DagRun

        found = DagRun.find(self.source_dag_id, self.source_run_id) if self.source_run_id else []
        return next(iter(found), None)

    def __repr__(self) -> str:
        return f"<Event of {self.uri} at {self.timestamp}>"


class InletEvents:
    """The past events of an asset, oldest first."""

    def __init__(self, inlets: list[Any]) -> None:
        self._inlets = inlets

    def __getitem__(self, asset: Asset | str | int) -> list[Event]:
        uri = uri_of(self._inlets[asset] if isinstance(asset, int) else asset)
        return [Event(each, self._inlets) for each in bridge.services().find_asset_events(uri)]

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> list[Event]:
        named = (each for each in self._inlets if getattr(each, "name", None) == name)
        return self[uri or next(named, name or "")]


class _Key(str):
    """A URI that also serves as the asset, since Airflow 2 keys by one and 3 by the other."""

    asset: Asset
    uri = property(str.__str__)
    name = property(lambda self: self.asset.name)
    extra = property(lambda self: self.asset.extra)
    group = property(lambda self: self.asset.group)


def triggering_events(run: RunRecord, declared: list[Asset]) -> dict[str, list[Event]]:
    by_asset: dict[str, list[Event]] = defaultdict(list)
    for record in run.asset_events:
        event, key = Event(record, declared), _Key(record.asset)
        key.asset = event.asset
        by_asset[key].append(event)
    return by_asset
