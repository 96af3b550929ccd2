"""What kind of file system a folder is on."""

from pathlib import Path

import psutil

_NETWORKED = (
    *("nfs", "cifs", "smb", "afp", "afs", "webdav"),
    *("fuse", "macfuse", "osxfuse"),  # Nothing tells what is behind these.
    *("ceph", "lustre", "gpfs", "beegfs", "panfs", "wekafs", "gfs2", "ocfs2"),  # Of clusters.
    *("9p", "virtiofs", "vboxsf", "drvfs"),  # A host's folders, inside a virtual machine.
)


def is_networked(folder: Path) -> bool:
    folder = folder.resolve()
    mounts = [
        each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and bool(nearest.fstype.startswith(_NETWORKED))
