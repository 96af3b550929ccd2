"""Buckets and objects."""

import fnmatch
import gzip as gzip_format
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from nbflow.authoring.exceptions import AirflowException, AirflowNotFoundException
from nbflow.model.errors import InputError
from nbflow.operators.clients import load_client
from nbflow.operators.s3.session import AwsBaseHook
from nbflow.system.files import replacing

_URL = re.compile(r"s3[an]?://([^/]+)/*(.*)", re.IGNORECASE | re.DOTALL)
_MOST_KEYS_TO_DELETE = 1000  # In one request.


class KeyExists(InputError, ValueError):
    """A `ValueError` too, which is what Airflow's users catch."""


def _status(error: Exception) -> int | None:
    response = getattr(error, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


class S3Hook(AwsBaseHook):
    """A key may be a whole `s3://bucket/key`; else the bucket is given, or is the connection's."""

    def __init__(
        self,
        aws_conn_id: str | None = AwsBaseHook.default_conn_name,
        transfer_config_args: dict[str, Any] | None = None,
        extra_args: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(aws_conn_id, **options)
        self.transfer_config_args, self.extra_args = transfer_config_args or {}, extra_args or {}

    @property
    def transfer_config(self) -> Any:
        return load_client("boto3.s3.transfer").TransferConfig(**self.transfer_config_args)

    def probe(self) -> None:
        if bucket := self._default_bucket():
            self.conn.head_bucket(Bucket=bucket)
        else:
            self.conn.list_buckets()

    @staticmethod
    def parse_s3_url(s3url: str) -> tuple[str, str]:
        if not (found := _URL.fullmatch(s3url.strip())):
            raise InputError(
                f"{s3url!r} isn't of the form s3://bucket/key, and no bucket is given."
            )
        return found[1], found[2]

    def _default_bucket(self) -> str | None:
        configured = self.extras.table("service_config").get("s3", {}).get("bucket_name")
        return configured or self.connection.schema or None

    def _bucket(self, name: str | None) -> str:
        if not (name := name or self._default_bucket()):
            raise InputError(f"Give a bucket_name: connection {self.aws_conn_id!r} names none.")
        return name

    def locate(self, key: str, bucket_name: str | None = None) -> tuple[str, str]:
        if not _URL.fullmatch(key):
            return self._bucket(bucket_name), key
        bucket, inner = self.parse_s3_url(key)
        if bucket_name not in (None, "", bucket):
            raise InputError(f"{key} isn't in the bucket {bucket_name!r}. Give just one of them.")
        return bucket, inner

    def _address(self, key: str, bucket_name: str | None) -> dict[str, str]:
        return dict(zip(("Bucket", "Key"), self.locate(key, bucket_name), strict=True))

    def _read_options(self) -> dict[str, Any]:
        """Those of `extra_args`, such as a customer's key, that apply to reading."""
        allowed = load_client("boto3.s3.transfer").S3Transfer.ALLOWED_DOWNLOAD_ARGS
        return {name: value for name, value in self.extra_args.items() if name in allowed}

    def check_for_bucket(self, bucket_name: str | None = None) -> bool:
        try:
            self.conn.head_bucket(Bucket=self._bucket(bucket_name))
        except Exception as error:
            if _status(error) == 404:
                return False
            raise
        return True

    def require_bucket(self, bucket_name: str) -> None:
        """A HEAD request answers for a missing bucket just as for a missing key."""
        try:
            exists = self.check_for_bucket(bucket_name)
        except Exception as error:
            if not (exists := _status(error) == 403):  # Some accounts may only touch objects.
                raise
        if not exists:
            raise AirflowNotFoundException(
                f"Connection {self.aws_conn_id!r} has no bucket {bucket_name!r}."
            )

    def get_bucket(self, bucket_name: str | None = None) -> Any:
        return self.resource.Bucket(self._bucket(bucket_name))

    def create_bucket(self, bucket_name: str | None = None, region_name: str | None = None) -> None:
        region = region_name or self.conn.meta.region_name
        where = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        is_default = region in (None, "us-east-1", "aws-global")  # S3 refuses to be told these.
        self.conn.create_bucket(Bucket=self._bucket(bucket_name), **{} if is_default else where)

    def delete_bucket(self, bucket_name: str, force_delete: bool = False) -> None:
        if force_delete:
            self.delete_objects(bucket_name, self.list_keys(bucket_name))
        self.conn.delete_bucket(Bucket=bucket_name)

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

    def head_object(self, key: str, bucket_name: str | None = None) -> dict[str, Any] | None:
        address = self._address(key, bucket_name)
        try:
            return dict(self.conn.head_object(**address, **self._read_options()))
        except Exception as error:
            if _status(error) == 404:
                return None
            raise

    def check_for_key(self, key: str, bucket_name: str | None = None) -> bool:
        return self.head_object(key, bucket_name) is not None

    def get_key(self, key: str, bucket_name: str | None = None) -> Any:
        found = self.resource.Object(*self.locate(key, bucket_name))
        found.load(**self._read_options())
        return found

    def read_key(self, key: str, bucket_name: str | None = None) -> str:
        address = self._address(key, bucket_name) | self._read_options()
        with self.naming(key):
            return str(self.conn.get_object(**address)["Body"].read(), "utf-8-sig")

    def check_for_wildcard_key(self, *arguments: Any, **options: Any) -> bool:
        return any(self.iter_matches(*arguments, **options))

    def get_wildcard_key(
        self, wildcard_key: str, bucket_name: str | None = None, delimiter: str = ""
    ) -> Any:
        bucket, pattern = self.locate(wildcard_key, bucket_name)
        first = next(self.iter_matches(pattern, bucket, delimiter), None)
        return first and self.get_key(first["Key"], bucket)

    def refuse_to_replace(self, key: str, bucket_name: str | None = None) -> None:
        if self.check_for_key(key, bucket_name):
            raise KeyExists(
                f"The key {key} already exists on connection {self.aws_conn_id!r}. "
                "Pass replace=True to overwrite it."
            )

    def load_file_obj(
        self,
        file_obj: IO[bytes] | str,
        key: str,
        bucket_name: str | None = None,
        replace: bool = False,
        encrypt: bool = False,
        acl_policy: str | None = None,
    ) -> None:
        """Large objects go in parts. One appears only when all of it has arrived."""
        if not replace:
            self.refuse_to_replace(key, bucket_name)
        extra = self.extra_args | ({"ServerSideEncryption": "AES256"} if encrypt else {})
        extra |= {"ACL": acl_policy} if acl_policy else {}
        # Given a path, boto3 reads each part as it sends it; given a stream, it holds ten.
        upload = self.conn.upload_file if isinstance(file_obj, str) else self.conn.upload_fileobj
        upload(
            file_obj, *self.locate(key, bucket_name), ExtraArgs=extra, Config=self.transfer_config
        )

    def load_file(
        self,
        filename: str | os.PathLike[str],
        key: str,
        bucket_name: str | None = None,
        replace: bool = False,
        encrypt: bool = False,
        gzip: bool = False,
        acl_policy: str | None = None,
    ) -> None:
        source = os.fspath(filename)
        with tempfile.NamedTemporaryFile() as packed:
            if gzip:
                with open(source, "rb") as plain, gzip_format.open(packed.name, "wb") as packer:
                    shutil.copyfileobj(plain, packer)
                source = packed.name
            self.load_file_obj(source, key, bucket_name, replace, encrypt, acl_policy)

    def load_bytes(self, bytes_data: bytes, key: str, *arguments: Any, **options: Any) -> None:
        self.load_file_obj(io.BytesIO(bytes_data), key, *arguments, **options)

    def load_string(
        self,
        string_data: str,
        key: str,
        bucket_name: str | None = None,
        replace: bool = False,
        encrypt: bool = False,
        encoding: str | None = None,
        acl_policy: str | None = None,
        compression: str | None = None,
    ) -> None:
        if compression not in (None, "gzip"):
            raise InputError(f"compression must be 'gzip' or None, not {compression!r}.")
        data = string_data.encode(encoding or "utf-8")
        data = gzip_format.compress(data) if compression else data
        self.load_bytes(data, key, bucket_name, replace, encrypt, acl_policy)

    def download_file(
        self,
        key: str,
        bucket_name: str | None = None,
        local_path: str | None = None,
        preserve_file_name: bool = False,
        use_autogenerated_subdir: bool = True,
    ) -> str:
        """Saves the object in the folder `local_path`, and returns the new file's path."""
        bucket, key = self.locate(key, bucket_name)
        if not self.check_for_key(key, bucket):
            raise AirflowNotFoundException(
                f"Connection {self.aws_conn_id!r} has no object s3://{bucket}/{key}."
            )
        target = Path(local_path or tempfile.gettempdir())
        if use_autogenerated_subdir or not preserve_file_name:
            target /= f"nbflow_{os.urandom(6).hex()}"
        if preserve_file_name:
            target /= key.rpartition("/")[2]
            if target.exists():
                raise FileExistsError(f"{target} exists already.")
        extra = self._read_options()
        with self.naming(key), replacing(target, 0o666 if preserve_file_name else 0o600) as file:
            self.conn.download_fileobj(bucket, key, file, extra, Config=self.transfer_config)
        return str(target)

    def copy_object(
        self,
        source_bucket_key: str,
        dest_bucket_key: str,
        source_bucket_name: str | None = None,
        dest_bucket_name: str | None = None,
        source_version_id: str | None = None,
        acl_policy: str | None = None,
        meta_data_directive: str | None = None,
        **extra: Any,
    ) -> None:
        """A managed copy, as a single request takes no object over 5 GB."""
        source = self._address(source_bucket_key, source_bucket_name)
        source |= {"VersionId": source_version_id} if source_version_id else {}
        extra |= {"ACL": acl_policy, "MetadataDirective": meta_data_directive}
        # Below that size a single request is better: it keeps the object's tags and metadata.
        config = load_client("boto3.s3.transfer").TransferConfig(multipart_threshold=5 << 30)
        given = {name: value for name, value in extra.items() if value}
        self.conn.copy(
            source, *self.locate(dest_bucket_key, dest_bucket_name), given, Config=config
        )

    def delete_objects(self, bucket: str, keys: str | list[str]) -> None:
        objects = [{"Key": key} for key in ([keys] if isinstance(keys, str) else keys)]
        for start in range(0, len(objects), _MOST_KEYS_TO_DELETE):
            chunk = objects[start : start + _MOST_KEYS_TO_DELETE]
            # The request succeeds even where some of its keys fail.
            reply = self.conn.delete_objects(Bucket=bucket, Delete={"Objects": chunk})
            if errors := reply.get("Errors"):
                raise AirflowException(
                    f"Connection {self.aws_conn_id!r} couldn't delete {len(errors)} objects from "
                    f"{bucket}, such as {errors[0]['Key']}: {errors[0].get('Message')}"
                )

    def generate_presigned_url(
        self,
        client_method: str,
        params: dict[str, Any] | None = None,
        expires_in: int = 3600,
        http_method: str | None = None,
    ) -> str:
        return str(self.conn.generate_presigned_url(client_method, params, expires_in, http_method))


def _stem(pattern: str) -> str:
    """What every key that matches must start with."""
    return re.split(r"[\[*?]", pattern, maxsplit=1)[0]
