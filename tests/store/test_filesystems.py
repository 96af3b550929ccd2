from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from nbflow.system.filesystems import is_networked

KINDS = {"ext4": False, "apfs": False, "nfs4": True, "fuse": True, "fuse.sshfs": True}


@pytest.mark.parametrize(("kind", "expected"), KINDS.items())
def test_the_nearest_mount_tells_whether_a_folder_is_on_a_network(monkeypatch, kind, expected):
    mounts = {"/": "nfs", "/homes": kind, "/homes/a": "cifs"}
    listed = [SimpleNamespace(mountpoint=place, fstype=name) for place, name in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    assert is_networked(Path("/homes/analyst/project")) is expected
