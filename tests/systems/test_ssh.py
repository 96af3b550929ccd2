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
