"""Finding buckets and keys."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from nbflow.authoring.exceptions import AirflowNotFoundException
from nbflow.model.errors import InputError
from nbflow.operators.s3.session import AwsBaseHook

_URL = re.compile(r"s3[an]?://([^/]+)/*(.*)", re.IGNORECASE | re.DOTALL)
_WEB_URLS = (
    re.compile(r"https://s3[.-][^/]*amazonaws\.com/([^/]+)/*(.*)"),
    re.compile(r"https://([^/]+)\.s3[.-][^/]*amazonaws\.com/*(.*)"),
)


def status_of(error: Exception) -> int | None:
    response = getattr(error, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


class S3Listing(AwsBaseHook):
    """The part of `S3Hook` that reads no object."""

    def probe(self) -> None:
        if bucket := self._default_bucket():
            self.conn.head_bucket(Bucket=bucket)
        else:
            self.conn.list_buckets()

    @staticmethod
    def parse_s3_url(s3url: str) -> tuple[str, str]:
        for form in (_URL, *_WEB_URLS):
            if found := form.fullmatch(s3url.strip()):
                return found[1], found[2]
        raise InputError(f"{s3url!r} isn't of the form s3://bucket/key.")

    @classmethod
    def get_s3_bucket_key(cls, bucket: str | None, key: str, *names: str) -> tuple[str, str]:
        return (bucket, key) if bucket else cls.parse_s3_url(key)

    def _default_bucket(self) -> str | None:
        configured = self.extras.table("service_config").get("s3", {}).get("bucket_name")
        return configured or self.connection.schema or None

    def _bucket(self, name: str | None) -> str:
        if not (name := name or self._default_bucket()):
            raise InputError(f"Give a bucket_name: connection {self.aws_conn_id!r} names none.")
        return name

    def locate(self, key: str, bucket_name: str | None = None) -> tuple[str, str]:
        if not any(form.fullmatch(key) for form in (_URL, *_WEB_URLS)):
            return self._bucket(bucket_name), key
        bucket, inner = self.parse_s3_url(key)
        if bucket_name not in (None, "", bucket):
            raise InputError(f"{key} isn't in the bucket {bucket_name!r}. Give just one of them.")
        return bucket, inner

    def check_for_bucket(self, bucket_name: str | None = None) -> bool:
        try:
            self.conn.head_bucket(Bucket=self._bucket(bucket_name))
        except Exception as error:
            if status_of(error) == 404:
                return False
            raise
        return True

    def require_bucket(self, bucket_name: str) -> None:
        """A HEAD request answers for a missing bucket just as for a missing key."""
        try:
            exists = self.check_for_bucket(bucket_name)
        except Exception as error:
            if not (exists := status_of(error) == 403):  # Some accounts may only touch objects.
                raise
        if not exists:
            raise AirflowNotFoundException(
                f"Connection {self.aws_conn_id!r} has no bucket {bucket_name!r}."
            )

    def _listing(
        self,
        part: str,
        bucket_name: str | None,
        prefix: str | None,
        page_size: int | None,
        max_items: int | None,
        **filters: str | None,
    ) -> Iterator[dict[str, Any]]:
        pages = self.conn.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket(bucket_name),
            Prefix=prefix or "",
            PaginationConfig={"PageSize": page_size, "MaxItems": max_items},
            **{name: value for name, value in filters.items() if value},
        )
        for page in pages:
            yield from page.get(part) or ()

    def iter_file_metadata(
        self,
        prefix: str,
        bucket_name: str | None = None,
        page_size: int | None = None,
        max_items: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        return self._listing("Contents", bucket_name, prefix, page_size, max_items)

    def get_file_metadata(self, *arguments: Any, **options: Any) -> list[dict[str, Any]]:
        return list(self.iter_file_metadata(*arguments, **options))

    def iter_matches(
        self, wildcard_key: str, bucket_name: str | None = None, delimiter: str = ""
    ) -> Iterator[dict[str, Any]]:
        bucket, pattern = self.locate(wildcard_key, bucket_name)
        listed = self._listing("Contents", bucket, _stem(pattern), None, None, Delimiter=delimiter)
        return (each for each in listed if fnmatch.fnmatchcase(each["Key"], pattern))

    def list_keys(
        self,
        bucket_name: str | None = None,
        prefix: str | None = None,
        delimiter: str | None = None,
        page_size: int | None = None,
        max_items: int | None = None,
        start_after_key: str | None = None,
        from_datetime: datetime | None = None,
        to_datetime: datetime | None = None,
        object_filter: Callable[..., list[str]] | None = None,
        apply_wildcard: bool = False,
    ) -> list[str]:
        pattern = prefix if apply_wildcard and prefix and "*" in prefix else None
        listed = self._listing(
            "Contents",
            bucket_name,
            _stem(pattern) if pattern else prefix,
            page_size,
            max_items,
            Delimiter=delimiter,
            StartAfter=start_after_key,
        )
        found = [
            each for each in listed if not pattern or fnmatch.fnmatchcase(each["Key"], pattern)
        ]
        if object_filter:
            return object_filter(found, from_datetime, to_datetime)
        return [
            each["Key"]
            for each in found
            if (from_datetime is None or from_datetime <= each["LastModified"])
            and (to_datetime is None or each["LastModified"] <= to_datetime)
        ]

    def list_prefixes(
        self,
        bucket_name: str | None = None,
        prefix: str | None = None,
        delimiter: str | None = None,
        page_size: int | None = None,
        max_items: int | None = None,
    ) -> list[str]:
        listed = self._listing(
            "CommonPrefixes", bucket_name, prefix, page_size, max_items, Delimiter=delimiter
        )
        return [each["Prefix"] for each in listed]

    def check_for_prefix(self, prefix: str, delimiter: str, bucket_name: str | None = None) -> bool:
        folder = prefix.removesuffix(delimiter) + delimiter
        return any(self.iter_file_metadata(folder, bucket_name, 1, 1))


def _stem(pattern: str) -> str:
    """What every key that matches must start with."""
    return re.split(r"[\[*?]", pattern, maxsplit=1)[0]
