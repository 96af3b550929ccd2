"""Tasks on buckets and objects, and the sensor that waits for a key."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from nbflow.authoring.context import Context, call_with_context
from nbflow.authoring.dates import to_pendulum
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.model.errors import InputError
from nbflow.operators.s3.hook import S3Hook

_COPY_FIELDS = (
    "source_bucket_key", "dest_bucket_key", "source_bucket_name", "dest_bucket_name",
    "source_version_id", "acl_policy", "meta_data_directive", "kms_key_id", "kms_encryption_type",
)  # fmt: skip


class S3Operator(BaseOperator):
    """What every S3 task takes, to say how to connect."""

    template_fields: Sequence[str] = ("aws_conn_id", "region_name", "verify")

    def __init__(
        self,
        *,
        aws_conn_id: str | None = "aws_default",
        region_name: str | None = None,
        region: str | None = None,
        verify: bool | str | None = None,
        botocore_config: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.aws_conn_id, self.region_name = aws_conn_id, region_name or region
        self.verify, self.botocore_config = verify, botocore_config

    @property
    def hook(self) -> S3Hook:
        settings = {"region_name": self.region_name, "config": self.botocore_config}
        return S3Hook(self.aws_conn_id, verify=self.verify, **settings)  # type: ignore[arg-type]


def s3_fields(*names: str) -> Sequence[str]:
    return (*S3Operator.template_fields, *names)


class S3CreateBucketOperator(S3Operator):
    template_fields = s3_fields("bucket_name")

    def __init__(self, *, bucket_name: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bucket_name = bucket_name

    def execute(self, context: Context) -> None:
        if not (hook := self.hook).check_for_bucket(self.bucket_name):
            hook.create_bucket(self.bucket_name)


class S3DeleteBucketOperator(S3Operator):
    template_fields = s3_fields("bucket_name")

    def __init__(self, bucket_name: str, force_delete: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bucket_name, self.force_delete = bucket_name, force_delete

    def execute(self, context: Context) -> None:
        if (hook := self.hook).check_for_bucket(self.bucket_name):
            hook.delete_bucket(self.bucket_name, self.force_delete)


class S3CreateObjectOperator(S3Operator):
    template_fields = s3_fields("s3_bucket", "s3_key", "data")

    def __init__(
        self,
        *,
        s3_key: str,
        data: str | bytes,
        s3_bucket: str | None = None,
        replace: bool = False,
        encrypt: bool = False,
        acl_policy: str | None = None,
        encoding: str | None = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.s3_bucket, self.s3_key, self.data = s3_bucket, s3_key, data
        self.replace, self.encrypt, self.acl_policy = replace, encrypt, acl_policy
        self.encoding, self.compression = encoding, compression

    def execute(self, context: Context) -> None:
        # Latin-1 carries any bytes through text unchanged.
        text, encoding = self.data, self.encoding
        if isinstance(text, bytes):
            text, encoding = text.decode("latin-1"), "latin-1"
        where = (self.s3_key, self.s3_bucket, self.replace, self.encrypt)
        self.hook.load_string(text, *where, encoding, self.acl_policy, self.compression)


class S3ReadObjectOperator(S3Operator):
    template_fields = s3_fields("s3_bucket", "s3_key")

    def __init__(self, *, s3_key: str, s3_bucket: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.s3_bucket, self.s3_key = s3_bucket, s3_key

    def execute(self, context: Context) -> str:
        return self.hook.read_key(self.s3_key, self.s3_bucket)


class S3CopyObjectOperator(S3Operator):
    template_fields = s3_fields(*_COPY_FIELDS[:4])

    def __init__(
        self,
        *,
        source_bucket_key: str,
        dest_bucket_key: str,
        source_bucket_name: str | None = None,
        dest_bucket_name: str | None = None,
        source_version_id: str | None = None,
        acl_policy: str | None = None,
        meta_data_directive: str | None = None,
        kms_key_id: str | None = None,
        kms_encryption_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        given = locals()
        super().__init__(**kwargs)
        vars(self).update({name: given[name] for name in _COPY_FIELDS})

    def execute(self, context: Context) -> None:
        self.hook.copy_object(**{name: getattr(self, name) for name in _COPY_FIELDS})


class S3DeleteObjectsOperator(S3Operator):
    """Deletes the given `keys`, or those that a prefix and a span of time select."""

    template_fields = s3_fields("bucket", "keys", "prefix", "from_datetime", "to_datetime")

    def __init__(
        self,
        *,
        bucket: str,
        keys: str | list[str] | None = None,
        prefix: str | None = None,
        from_datetime: datetime | str | None = None,
        to_datetime: datetime | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bucket, self.keys, self.prefix = bucket, keys, prefix
        self.from_datetime, self.to_datetime = from_datetime, to_datetime
        if (keys is None) == all(each is None for each in (prefix, from_datetime, to_datetime)):
            raise InputError(f"Give {self.task_id} either keys, or a prefix or times.")
        self._filters = [
            name for name in ("prefix", "from_datetime", "to_datetime") if getattr(self, name)
        ]

    def execute(self, context: Context) -> None:
        hook, keys = self.hook, self.keys
        since, until = (
            to_pendulum(each) if each else None for each in (self.from_datetime, self.to_datetime)
        )
        if keys is None:
            if empty := [name for name in self._filters if not getattr(self, name)]:
                raise InputError(
                    f"The {empty[0]} came out empty, which would delete too much of {self.bucket}."
                )
            keys = hook.list_keys(self.bucket, self.prefix, from_datetime=since, to_datetime=until)
        if keys:
            hook.delete_objects(self.bucket, keys)


class S3ListPrefixesOperator(S3Operator):
    template_fields = s3_fields("bucket", "prefix", "delimiter")

    def __init__(
        self, *, bucket: str, prefix: str = "", delimiter: str = "", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.bucket, self.prefix, self.delimiter = bucket, prefix, delimiter

    def execute(self, context: Context) -> list[str]:
        return self.hook.list_prefixes(self.bucket, self.prefix, self.delimiter)


class S3ListOperator(S3ListPrefixesOperator):
    def __init__(self, *, apply_wildcard: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.apply_wildcard = apply_wildcard

    def execute(self, context: Context) -> list[str]:
        where = (self.bucket, self.prefix, self.delimiter)
        return self.hook.list_keys(*where, apply_wildcard=self.apply_wildcard)


class S3KeySensor(S3Operator, StatelessSensor):
    """Waits for each key or pattern, and for `check_fn` to accept the files that match."""

    template_fields = s3_fields("bucket_key", "bucket_name")

    def __init__(
        self,
        *,
        bucket_key: str | list[str],
        bucket_name: str | None = None,
        wildcard_match: bool = False,
        use_regex: bool = False,
        check_fn: Callable[..., bool] | None = None,
        metadata_keys: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bucket_key, self.bucket_name = bucket_key, bucket_name
        self.wildcard_match, self.use_regex = wildcard_match, use_regex
        self.check_fn, self.metadata_keys = check_fn, metadata_keys or ["Size", "Key"]

    def poke(self, context: Context) -> bool:
        hook = self.hook
        keys = [self.bucket_key] if isinstance(self.bucket_key, str) else self.bucket_key
        return all(
            self._is_ready(hook, *hook.locate(key, self.bucket_name), context) for key in keys
        )

    def _is_ready(self, hook: S3Hook, bucket: str, key: str, context: Context) -> bool:
        if self.wildcard_match:
            found = hook.iter_matches(key, bucket)
        elif self.use_regex:
            found = (
                each for each in hook.iter_file_metadata("", bucket) if re.match(key, each["Key"])
            )
        elif head := hook.head_object(key, bucket):
            found = iter([{"Key": key, "Size": head["ContentLength"], **head}])
        else:
            hook.require_bucket(bucket)  # Or a mistyped bucket would be waited for all week.
            return False
        if not self.check_fn:
            return any(found)
        files = [self._describe(hook, bucket, each) for each in found]
        return bool(files and call_with_context(self.check_fn, [files], {}, context))

    def _describe(self, hook: S3Hook, bucket: str, known: dict[str, Any]) -> dict[str, Any]:
        if known.keys() < {*known, *self.metadata_keys}:
            known = known | (hook.head_object(known["Key"], bucket) or {})
        if "*" in self.metadata_keys:
            return known
        return {name: known.get(name) for name in self.metadata_keys}
