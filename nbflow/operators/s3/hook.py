"""Reading and writing objects."""

import gzip as gzip_format
import io
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from nbflow.authoring.exceptions import AirflowException, AirflowNotFoundException
from nbflow.model.errors import InputError
from nbflow.operators.clients import load_client
from nbflow.operators.s3.listing import S3Listing, status_of
from nbflow.system.files import replacing

_MOST_KEYS_TO_DELETE = 1000  # In one request.


class KeyExists(InputError, ValueError):
    """A `ValueError` too, which is what Airflow's users catch."""


class S3Hook(S3Listing):
    """A key may be a whole `s3://bucket/key`; else the bucket is given, or is the connection's."""

    def __init__(
        self,
        aws_conn_id: str | None = S3Listing.default_conn_name,
        transfer_config_args: dict[str, Any] | None = None,
        extra_args: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(aws_conn_id, **options)
        self.transfer_config_args, self.extra_args = transfer_config_args or {}, extra_args or {}

    @property
    def transfer_config(self) -> Any:
        return load_client("boto3.s3.transfer").TransferConfig(**self.transfer_config_args)

    def _address(self, key: str, bucket_name: str | None) -> dict[str, str]:
        return dict(zip(("Bucket", "Key"), self.locate(key, bucket_name), strict=True))

    def _read_options(self) -> dict[str, Any]:
        """Those of `extra_args`, such as a customer's key, that apply to reading."""
        allowed = load_client("boto3.s3.transfer").S3Transfer.ALLOWED_DOWNLOAD_ARGS
        return {name: value for name, value in self.extra_args.items() if name in allowed}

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

    def head_object(self, key: str, bucket_name: str | None = None) -> dict[str, Any] | None:
        address = self._address(key, bucket_name)
        try:
            return dict(self.conn.head_object(**address, **self._read_options()))
        except Exception as error:
            if status_of(error) == 404:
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
        kms_key_id: str | None = None,
        kms_encryption_type: str | None = None,
        **extra: Any,
    ) -> None:
        """A managed copy, as a single request takes no object over 5 GB."""
        source = self._address(source_bucket_key, source_bucket_name)
        source |= {"VersionId": source_version_id} if source_version_id else {}
        extra |= {"ACL": acl_policy, "MetadataDirective": meta_data_directive}
        extra |= {"SSEKMSKeyId": kms_key_id, "ServerSideEncryption": kms_encryption_type}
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
