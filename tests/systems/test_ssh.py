import getpass
import io
import os
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import pytest

from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.model.errors import InputError
from nbflow.operators.s3 import transfers
from nbflow.operators.sftp import SFTPHook, SFTPOperator, SFTPSensor
from nbflow.operators.ssh import SSHHook, SSHOperator
from tests.support.servers import free_port, is_listening, require, wait_for


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    program = require(shutil.which("sshd") or shutil.which("/usr/sbin/sshd"), "OpenSSH's server")
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for name, phrase in {"host": "", "user": "open sesame", "stranger": ""}.items():
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", phrase, "-f", folder / name], check=True
        )
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nAcceptEnv GREETING\n"
        f"SetEnv HOME={folder}\nSubsystem sftp internal-sftp\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # The package leaves this to its service.
    server = subprocess.Popen([program, "-D", "-f", folder / "config", "-E", folder / "log"])
    try:
        wait_for(lambda: is_listening(port), "sshd")
        yield SimpleNamespace(port=port, key=lambda name: (folder / name).read_text())
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def box(sshd, connect):
    def define(**extra):
        key = {"private_key": sshd.key("user"), "private_key_passphrase": "open sesame"}
        where = {"host": "127.0.0.1", "port": sshd.port, "login": getpass.getuser()}
        extra = key | {"host_key": sshd.key("host.pub")} | extra
        return connect("box", conn_type="ssh", **where, extra=extra)

    define()
    return define


def command(text, **options):
    return b64decode(
        SSHOperator(task_id="t", ssh_conn_id="box", command=text, **options).execute({})
    )


def test_host_keys_are_checked(box, sshd):
    def outcome(**extra):
        return SSHHook(box(**extra)).test_connection()

    assert outcome()[0] and outcome(host_key="", no_host_key_check=True)[0]
    assert "doesn't know the host key" in outcome(host_key="")[1]
    worked, message = outcome(host_key=sshd.key("stranger.pub"), no_host_key_check=True)
    assert not worked and "does not match" in message and "connection 'box'" in message
    known = Path("~/.ssh/known_hosts").expanduser()
    known.parent.mkdir()
    known.write_text(f"[127.0.0.1]:{sshd.port} {sshd.key('host.pub')}")
    assert outcome(host_key="")[0]
    worked, message = outcome(private_key=sshd.key("stranger"))
    assert not worked and "Authentication failed" in message


def test_commands(box):
    assert command('echo "$GREETING"', environment={"GREETING": "a; ñ"}) == "a; ñ\n".encode()
    assert len(command("seq 100000 >&2; seq 100000", cmd_timeout=None).split()) == 100000
    for text, options, error in [
        ("echo no luck >&2; exit 3", {}, "'box' ended with exit status 3. no luck"),
        ("sleep 5", {"cmd_timeout": 0.2}, "timed out"),
        ("true", {"environment": {"OTHER": "x"}}, "AcceptEnv"),
    ]:
        with pytest.raises(AirflowException, match=error):
            command(text, **options)
    with pytest.raises(AirflowSkipException):
        command("exit 9", skip_on_exit_code=9)


def test_files(box, tmp_path):
    def transfer(operation, remote, local=None, **options):
        paths = {"remote_filepath": str(tmp_path / remote), "local_filepath": local}
        SFTPOperator(
            task_id="t", ssh_conn_id="box", operation=operation, **paths, **options
        ).execute({})

    def poke(**options):
        folder = str(tmp_path / "far/away")
        return SFTPSensor(task_id="t", sftp_conn_id="box", path=folder, **options).poke({})

    Path("año 1.csv").write_text("a,b")
    assert not poke(file_pattern="*.csv")
    transfer("put", "far/away/x.csv", "año 1.csv", create_intermediate_dirs=True)
    assert poke(file_pattern="*.csv") and not poke(file_pattern="*.csv", newer_than="2999-01-01")
    transfer("get", "far", "copy")
    assert Path("copy/away/x.csv").read_text() == "a,b"
    transfer("delete", "far")
    assert not (tmp_path / "far").exists()


def test_a_failed_transfer_leaves_the_old_file(box, tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError("The disk is gone")
            return super().read(size)

    hook, target = SFTPHook("box"), tmp_path / "files" / "kept"
    target.parent.mkdir()
    target.write_text("old")
    with pytest.raises(OSError, match="disk is gone"):
        hook.store_file(str(target), Failing(b"new"))
    with pytest.raises(FileNotFoundError, match="absent, connection 'box'"):
        hook.retrieve_file(str(tmp_path / "absent"), str(target))
    assert [(each.name, each.read_text()) for each in target.parent.iterdir()] == [("kept", "old")]
    hook.store_file(str(target), io.BytesIO(b"new"))
    assert target.read_text() == "new"


def test_a_hook_outlives_the_client_that_it_gave_out(box, tmp_path):
    hook, file = SFTPHook("box"), tmp_path / "in" / "deep" / "a.csv"
    hook.create_directory(str(file.parent))
    with hook.get_conn() as sftp:
        sftp.putfo(io.BytesIO(b"a"), str(file))
    assert hook.get_tree_map(str(tmp_path / "in"), delimiter=".csv") == ([str(file)], [], [])
    with pytest.raises(InputError, match="is a folder"):
        hook.store_file(str(file.parent), str(file))


@pytest.mark.parametrize(
    ("denied", "extra"), [("posix-rename", {}), ("rename,posix-rename", {"rename_uploads": False})]
)
def test_a_server_that_allows_less(box, tmp_path, denied, extra, monkeypatch):
    def refuse(*ignored):
        raise OSError("Operation unsupported")

    for request in denied.split(","):
        monkeypatch.setattr(f"paramiko.SFTPClient.{request.replace('-', '_')}", refuse)
    (target := tmp_path / "drop" / "file").parent.mkdir()
    target.write_text("old")
    SFTPHook(box(**extra)).store_file(str(target), io.BytesIO(b"new"))
    assert [each.read_text() for each in target.parent.iterdir()] == ["new"]


def test_a_database_through_a_tunnel(box, database_of):
    db = database_of("postgres")
    with SSHHook("box").get_tunnel(db.connection.port, "127.0.0.1") as tunnel:
        db.connection.port = tunnel.local_bind_port
        assert db.get_first("SELECT repeat('x', 500000)") == ("x" * 500_000,)
    assert not is_listening(tunnel.local_bind_port)


def test_a_file_goes_from_sftp_through_s3_and_a_script_to_a_table(box, s3, database_of, tmp_path):
    db, script = database_of("sqlite"), Path("shout")
    db.run("CREATE TABLE t (name TEXT)")
    script.write_text('#!/bin/sh\ntr a-z A-Z < "$1" > "$2"')
    script.chmod(0o700)
    (tmp_path / "in").write_text("ada\n")
    sftp = {"task_id": "t", "s3_bucket": s3.bucket, "sftp_conn_id": "box"}
    keys = {"source_s3_key": f"s3://{s3.bucket}/in", "dest_s3_key": f"s3://{s3.bucket}/out"}
    table = {
        "table": "t",
        "sql_conn_id": "db",
        "parser": lambda path: [Path(path).read_text().split()],
    }
    for task in (
        transfers.SFTPToS3Operator(**sftp, s3_key="in", sftp_path=str(tmp_path / "in")),
        transfers.S3FileTransformOperator(task_id="t", transform_script="./shout", **keys),
        transfers.S3ToSFTPOperator(**sftp, s3_key="out", sftp_path=str(tmp_path / "out")),
        transfers.S3ToSqlOperator(task_id="t", s3_bucket=s3.bucket, s3_key="out", **table),
    ):
        task.execute({})
    assert ((tmp_path / "out").read_text(), db.get_records("SELECT * FROM t")) == (
        "ADA\n",
        [("ADA",)],
    )
