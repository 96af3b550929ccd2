"""What kind of file system a folder is on."""

from pathlib import Path

import psutil

_NETWORKED = (
    *("nfs", "cifs", "smb", "afp", "afs", "webdav"),
    *("fuse", "macfuse", "osxfuse"),  # Nothing tells what is behind these.
    *("ceph", "lustre", "gpfs", "beegfs", "panfs", "wekafs", "gfs2", "ocfs2"),  # Of clusters.
    *("9p", "virtiofs", "vboxsf", "drvfs"),  # A host's folders, inside a virtual machine.
)


def is_networked(*paths: Path) -> bool:
    """Whether any of them is."""
    # Of two mounts in one place, as autofs leaves, the later counts.
    kinds = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}

    def kind(path: Path) -> str:
        return next((kinds[at] for at in map(str, (path, *path.parents)) if at in kinds), "")

    return any(kind(path.resolve()).startswith(_NETWORKED) for path in paths)
