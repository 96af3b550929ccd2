"""Files on another machine, over SSH."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.dates import to_pendulum
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import PokeReturnValue, StatelessSensor
from nbflow.model.errors import InputError
from nbflow.operators.clients import never_defers
from nbflow.operators.ssh import SSHHook
from nbflow.system.files import replacing

_SILENCE_TIMEOUT = 120

Visit = Callable[[str], Any]


class SFTPOperation:
    PUT, GET, DELETE = "put", "get", "delete"


class SFTPHook(SSHHook):
    """Each call connects anew, except inside `get_managed_conn` or after `get_conn`."""

    default_conn_name = "sftp_default"
    conn_type = "sftp"

    def __init__(
        self,
        ssh_conn_id: str | None = default_conn_name,
        *,
        ftp_conn_id: str | None = None,
        ssh_hook: SSHHook | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            ftp_conn_id or (ssh_hook.ssh_conn_id if ssh_hook else ssh_conn_id), **options
        )
        self._ssh_hook = ssh_hook
        self._client: Any = None
        self.conn: Any = None

    def get_conn(self) -> Any:
        """A `paramiko.SFTPClient`, which stays open until `close_conn`."""
        if not self._is_open:
            self.close_conn()
            self._client = (self._ssh_hook or self).get_ssh_client()
            self.conn = self._client.open_sftp()
            self.conn.get_channel().settimeout(_SILENCE_TIMEOUT)
        return self.conn

    @property
    def _is_open(self) -> bool:
        return self.conn is not None and not self.conn.get_channel().closed

    def close_conn(self) -> None:
        if self._client:
            self._client.close()
        self._client = self.conn = None

    @contextmanager
    def get_managed_conn(self, path: str = "") -> Iterator[Any]:
        was_open = self._is_open
        try:
            with self.naming(path):
                yield self.get_conn()
        finally:
            if not was_open:
                self.close_conn()

    def probe(self) -> None:
        with self.get_managed_conn() as sftp:
            sftp.normalize(".")

    def stat(self, path: str) -> Any:
        """The path's attributes, or None if there is nothing there."""
        with self.get_managed_conn(path) as sftp, suppress(FileNotFoundError):
            return sftp.stat(path)
        return None

    def path_exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def isdir(self, path: str) -> bool:
        return bool((found := self.stat(path)) and stat.S_ISDIR(found.st_mode))

    def isfile(self, path: str) -> bool:
        return bool((found := self.stat(path)) and stat.S_ISREG(found.st_mode))

    def get_mod_time(self, path: str) -> str:
        with self.get_managed_conn(path) as sftp:
            return _stamp(sftp.stat(path))

    def list_directory_with_attr(self, path: str) -> list[Any]:
        with self.get_managed_conn(path) as sftp:
            entries = sorted(sftp.listdir_attr(path), key=lambda entry: entry.filename)
        # A name is joined to local paths, so it must be no more than a name.
        return [each for each in entries if "/" not in each.filename]

    def list_directory(self, path: str, recursive: bool = False) -> list[str]:
        if recursive:
            return sorted(chain(*self.get_tree_map(path)))
        return [entry.filename for entry in self.list_directory_with_attr(path)]

    def walktree(
        self, path: str, fcallback: Visit, dcallback: Visit, ucallback: Visit, recurse: bool = True
    ) -> None:
        """Calls the first with each file's path, the second with a folder's, else the third."""
        with self.get_managed_conn(path):
            for entry in self.list_directory_with_attr(path):
                inner = posixpath.join(path, entry.filename)
                visits = {stat.S_IFREG: fcallback, stat.S_IFDIR: dcallback}
                visits.get(stat.S_IFMT(entry.st_mode), ucallback)(inner)
                if recurse and stat.S_ISDIR(entry.st_mode):
                    self.walktree(inner, fcallback, dcallback, ucallback)

    def get_tree_map(
        self, path: str, prefix: str | None = None, delimiter: str | None = None
    ) -> tuple[list[str], ...]:
        """The files, the folders and the rest, of the paths with that start and that end."""
        found: tuple[list[str], ...] = ([], [], [])
        self.walktree(path, found[0].append, found[1].append, found[2].append)
        return tuple(
            [p for p in paths if p.startswith(prefix or "") and p.endswith(delimiter or "")]
            for paths in found
        )

    def describe_directory(self, path: str) -> dict[str, dict[str, Any]]:
        return {
            entry.filename: {
                "size": entry.st_size,
                "type": "dir" if stat.S_ISDIR(entry.st_mode) else "file",
                "modify": _stamp(entry),
            }
            for entry in self.list_directory_with_attr(path)
        }

    def get_files_by_pattern(self, path: str, fnmatch_pattern: str) -> list[str]:
        return [name for name in self.list_directory(path) if fnmatchcase(name, fnmatch_pattern)]

    def get_file_by_pattern(self, path: str, fnmatch_pattern: str) -> str:
        return next(iter(self.get_files_by_pattern(path, fnmatch_pattern)), "")

    def mkdir(self, path: str, mode: int = 0o777) -> None:
        with self.get_managed_conn(path) as sftp:
            sftp.mkdir(path, mode)

    def create_directory(self, path: str, mode: int = 0o777) -> None:
        """Makes the folder and any that are missing above it."""
        with self.get_managed_conn(path):
            if path and not self.isdir(path):
                self.create_directory(posixpath.dirname(path.rstrip("/")), mode)
                self.mkdir(path, mode)

    def delete_file(self, path: str) -> None:
        with self.get_managed_conn(path) as sftp:
            sftp.remove(path)

    def delete_directory(self, path: str, include_files: bool = False) -> None:
        with self.get_managed_conn(path) as sftp:
            for entry in self.list_directory_with_attr(path) if include_files else ():
                inner = posixpath.join(path, entry.filename)
                if stat.S_ISDIR(entry.st_mode):
                    self.delete_directory(inner, include_files)
                else:
                    sftp.remove(inner)
            sftp.rmdir(path)

    def retrieve_file(
        self, remote_full_path: str, local_full_path: Any, prefetch: bool = True
    ) -> None:
        with self.get_managed_conn(remote_full_path) as sftp:
            if hasattr(local_full_path, "write"):
                sftp.getfo(remote_full_path, local_full_path, prefetch=prefetch)
                return
            with replacing(Path(local_full_path)) as file:
                sftp.getfo(remote_full_path, file, prefetch=prefetch)

    def store_file(self, remote_full_path: str, local_full_path: Any, confirm: bool = True) -> None:
        """Uploads under a hidden name and then renames, so that nobody finds half a file."""
        if not self.extras.flag("rename_uploads", True):  # A drop box may allow nothing but this.
            with self.get_managed_conn(remote_full_path) as sftp:
                _put(sftp, local_full_path, remote_full_path, confirm)
            return
        folder = posixpath.dirname(remote_full_path)
        partial = posixpath.join(folder, f".{os.urandom(8).hex()}.partial")
        with self.get_managed_conn(remote_full_path) as sftp:
            if (old := self.stat(remote_full_path)) and stat.S_ISDIR(old.st_mode):
                raise InputError(f"{remote_full_path} is a folder. Add the file's name to it.")
            try:
                _put(sftp, local_full_path, partial, confirm)
                if old:
                    with suppress(OSError):  # Not every server keeps modes.
                        sftp.chmod(partial, stat.S_IMODE(old.st_mode))
                _rename(sftp, partial, remote_full_path, replaces=bool(old))
            except BaseException as error:
                if isinstance(error, PermissionError):
                    error.add_note(
                        "If the server forbids renaming, set the extra rename_uploads=false."
                    )
                with suppress(Exception):
                    sftp.remove(partial)
                raise

    def retrieve_directory(
        self, remote_full_path: str, local_full_path: str, prefetch: bool = True
    ) -> None:
        with self.get_managed_conn(remote_full_path):
            entries = self.list_directory_with_attr(remote_full_path)
            os.makedirs(local_full_path, exist_ok=True)
            for entry in entries:
                fetch = (
                    self.retrieve_directory if stat.S_ISDIR(entry.st_mode) else self.retrieve_file
                )
                remote = posixpath.join(remote_full_path, entry.filename)
                fetch(remote, os.path.join(local_full_path, entry.filename), prefetch)

    def store_directory(
        self, remote_full_path: str, local_full_path: str, confirm: bool = True
    ) -> None:
        with self.get_managed_conn(remote_full_path):
            self.create_directory(remote_full_path)
            for entry in sorted(Path(local_full_path).iterdir()):
                store = self.store_directory if entry.is_dir() else self.store_file
                store(posixpath.join(remote_full_path, entry.name), str(entry), confirm)


def _put(sftp: Any, local: Any, remote: str, confirm: bool) -> None:
    (sftp.putfo if hasattr(local, "read") else sftp.put)(local, remote, confirm=confirm)


def _stamp(attributes: Any) -> str:
    return datetime.fromtimestamp(attributes.st_mtime).strftime("%Y%m%d%H%M%S")


def _rename(sftp: Any, source: str, target: str, replaces: bool) -> None:
    if not replaces:
        sftp.rename(source, target)
        return
    try:
        sftp.posix_rename(source, target)
    except OSError:  # A server without that extension can't rename onto a file.
        sftp.rename(target, aside := f"{source}.old.partial")
        try:
            sftp.rename(source, target)
        except BaseException:
            sftp.rename(aside, target)
            raise
        sftp.remove(aside)


class SFTPOperator(BaseOperator):
    """Puts, gets or deletes files or folders, and returns `local_filepath`."""

    template_fields = ("local_filepath", "remote_filepath", "remote_host", "ssh_conn_id")

    def __init__(
        self,
        *,
        remote_filepath: str | list[str],
        local_filepath: str | list[str] | None = None,
        operation: str = SFTPOperation.PUT,
        ssh_conn_id: str | None = None,
        sftp_hook: SFTPHook | None = None,
        ssh_hook: SSHHook | None = None,
        remote_host: str | None = None,
        confirm: bool = True,
        create_intermediate_dirs: bool = False,
        prefetch: bool = True,
        concurrency: int = 1,  # Files go one by one, with the same result.
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.local_filepath, self.remote_filepath = local_filepath, remote_filepath
        self.operation, self.confirm, self.prefetch = operation.lower(), confirm, prefetch
        self.ssh_conn_id, self.remote_host = ssh_conn_id, remote_host
        self.sftp_hook, self.ssh_hook = sftp_hook, ssh_hook
        self.create_intermediate_dirs = create_intermediate_dirs
        if self.operation not in (SFTPOperation.PUT, SFTPOperation.GET, SFTPOperation.DELETE):
            raise InputError(f"operation must be 'put', 'get' or 'delete', not {operation!r}.")
        never_defers(self, deferrable)

    def execute(self, context: Context) -> str | list[str] | None:
        conn_id = self.ssh_conn_id or SFTPHook.default_conn_name
        hook = self.sftp_hook or SFTPHook(conn_id, ssh_hook=self.ssh_hook)
        connector = self.ssh_hook or hook
        connector.remote_host = self.remote_host or connector.remote_host
        locals_, remotes = _paths(self.local_filepath), _paths(self.remote_filepath)
        if len(locals_) != (0 if self.operation == SFTPOperation.DELETE else len(remotes)):
            raise InputError("Give a local_filepath for each remote_filepath, or none to delete.")
        with hook.get_managed_conn():
            for remote, local in zip(remotes, locals_ or remotes, strict=True):
                self.log.info("%s %s", self.operation, remote)
                self._transfer(hook, remote, local)
        return self.local_filepath

    def _transfer(self, hook: SFTPHook, remote: str, local: str) -> None:
        if self.operation == SFTPOperation.PUT:
            if self.create_intermediate_dirs:
                hook.create_directory(posixpath.dirname(remote))
            store = hook.store_directory if os.path.isdir(local) else hook.store_file
            store(remote, local, self.confirm)
        elif self.operation == SFTPOperation.GET:
            fetch = hook.retrieve_directory if hook.isdir(remote) else hook.retrieve_file
            fetch(remote, local, self.prefetch)
        elif hook.isdir(remote):
            hook.delete_directory(remote, include_files=True)
        else:
            with suppress(FileNotFoundError):
                hook.delete_file(remote)


def _paths(given: Any) -> list[str]:
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given or ())]


class SFTPSensor(StatelessSensor):
    """Waits for a file, or for one in the folder `path` that matches `file_pattern`."""

    template_fields = ("path", "file_pattern", "newer_than", "sftp_conn_id")

    def __init__(
        self,
        *,
        path: str,
        file_pattern: str = "",
        newer_than: datetime | str | None = None,
        sftp_conn_id: str = SFTPHook.default_conn_name,
        python_callable: Callable[..., Any] | None = None,
        op_args: Sequence[Any] | None = None,
        op_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path, self.file_pattern, self.newer_than = path, file_pattern, newer_than
        self.sftp_conn_id, self.python_callable = sftp_conn_id, python_callable
        self.op_args, self.op_kwargs = op_args or (), op_kwargs or {}

    def poke(self, context: Context) -> PokeReturnValue | bool:
        found = self._find(SFTPHook(self.sftp_conn_id))
        if not (found and self.python_callable):
            return bool(found)
        named = self.op_kwargs and self.op_kwargs | {"files_found": found}
        result = self.python_callable(*self.op_args, **named)
        return PokeReturnValue(True, {"files_found": found, "decorator_return_value": result})

    def _find(self, hook: SFTPHook) -> list[str]:
        since = to_pendulum(self.newer_than).timestamp() if self.newer_than else 0
        with hook.get_managed_conn():
            paths = [self.path]
            if self.file_pattern and hook.isdir(self.path):
                names = hook.get_files_by_pattern(self.path, self.file_pattern)
                paths = [posixpath.join(self.path, name) for name in names]
            return [
                path
                for path in paths
                if not path.endswith(".partial")
                and (found := hook.stat(path))
                and stat.S_ISREG(found.st_mode)
                and found.st_mtime >= since
            ]
