"""Moving a file into S3, out of it, or through a script."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.operator import BaseOperator
from nbflow.operators.s3.hook import S3Hook
from nbflow.operators.s3.operators import S3Operator, s3_fields
from nbflow.operators.sftp import SFTPHook
from nbflow.operators.shell import SubprocessHook
from nbflow.operators.sql.operators import database_hook


class LocalFilesystemToS3Operator(S3Operator):
    template_fields = s3_fields("filename", "dest_key", "dest_bucket")

    def __init__(
        self,
        *,
        filename: str,
        dest_key: str,
        dest_bucket: str | None = None,
        replace: bool = False,
        encrypt: bool = False,
        gzip: bool = False,
        acl_policy: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filename, self.dest_key, self.dest_bucket = filename, dest_key, dest_bucket
        self.replace, self.encrypt, self.gzip, self.acl_policy = replace, encrypt, gzip, acl_policy

    def execute(self, context: Context) -> None:
        how = (self.replace, self.encrypt, self.gzip, self.acl_policy)
        self.hook.load_file(self.filename, self.dest_key, self.dest_bucket, *how)


class S3FileTransformOperator(BaseOperator):
    """Runs `transform_script` with the path of the object's copy, and that of a file to write."""

    template_fields = ("source_s3_key", "dest_s3_key", "script_args")

    def __init__(
        self,
        *,
        source_s3_key: str,
        dest_s3_key: str,
        transform_script: str,
        script_args: Sequence[str] | None = None,
        source_aws_conn_id: str | None = "aws_default",
        source_verify: bool | str | None = None,
        dest_aws_conn_id: str | None = "aws_default",
        dest_verify: bool | str | None = None,
        replace: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source_s3_key, self.dest_s3_key, self.replace = source_s3_key, dest_s3_key, replace
        self.transform_script, self.script_args = transform_script, script_args or []
        self.source_aws_conn_id, self.source_verify = source_aws_conn_id, source_verify
        self.dest_aws_conn_id, self.dest_verify = dest_aws_conn_id, dest_verify

    def execute(self, context: Context) -> None:
        source = S3Hook(self.source_aws_conn_id, verify=self.source_verify)
        with TemporaryDirectory() as folder:
            (result := Path(folder, "result")).touch()
            files = (source.download_file(self.source_s3_key, local_path=folder), result)
            command = list(map(str, (self.transform_script, *files, *self.script_args)))
            hook = SubprocessHook()
            if code := hook.run_command(command, cwd=".").exit_code:
                raise AirflowException(f"{self.transform_script} {hook.describe_exit(code)}.")
            destination = S3Hook(self.dest_aws_conn_id, verify=self.dest_verify)
            destination.load_file(result, self.dest_s3_key, replace=self.replace)


class S3ToSqlOperator(S3Operator):
    """Inserts the rows that `parser` reads from the object's copy: all of them, or none."""

    template_fields = s3_fields(
        "s3_bucket", "s3_key", "schema", "table", "column_list", "sql_conn_id"
    )

    def __init__(
        self,
        *,
        s3_key: str,
        s3_bucket: str,
        table: str,
        parser: Callable[[str], Iterable[Iterable[Any]]],
        column_list: list[str] | None = None,
        commit_every: int = 0,
        schema: str | None = None,
        sql_conn_id: str = "sql_default",
        sql_hook_params: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.s3_key, self.s3_bucket, self.parser = s3_key, s3_bucket, parser
        self.schema, self.table, self.column_list = schema, table, column_list
        self.sql_conn_id, self.sql_hook_params = sql_conn_id, sql_hook_params
        self.commit_every = commit_every

    def execute(self, context: Context) -> None:
        database = database_hook(self.sql_conn_id, self.sql_hook_params)
        table = (
            f"{self.schema}.{self.table}" if self.schema and "." not in self.table else self.table
        )
        with TemporaryDirectory() as folder:
            rows = self.parser(self.hook.download_file(self.s3_key, self.s3_bucket, folder))
            database.insert_rows(table, rows, self.column_list, self.commit_every)


class _SFTPTransfer(S3Operator):
    template_fields = s3_fields("s3_bucket", "s3_key", "sftp_path")

    def __init__(
        self,
        *,
        s3_bucket: str,
        s3_key: str,
        sftp_path: str,
        sftp_conn_id: str = "ssh_default",
        s3_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.s3_bucket, self.s3_key = s3_bucket, s3_key
        self.sftp_path, self.sftp_conn_id = sftp_path, sftp_conn_id
        self.aws_conn_id = s3_conn_id or self.aws_conn_id


class SFTPToS3Operator(_SFTPTransfer):
    def __init__(self, *, use_temp_file: bool = True, **kwargs: Any) -> None:
        """The file always passes through this machine's disk, which gives the same object."""
        super().__init__(**kwargs)

    def execute(self, context: Context) -> None:
        with TemporaryDirectory() as folder:
            SFTPHook(self.sftp_conn_id).retrieve_file(self.sftp_path, copy := Path(folder, "copy"))
            self.hook.load_file(copy, self.s3_key, self.s3_bucket, replace=True)


class S3ToSFTPOperator(_SFTPTransfer):
    def __init__(self, *, confirm: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.confirm = confirm

    def execute(self, context: Context) -> None:
        with TemporaryDirectory() as folder:
            copy = self.hook.download_file(self.s3_key, self.s3_bucket, folder)
            SFTPHook(self.sftp_conn_id).store_file(self.sftp_path, copy, self.confirm)
