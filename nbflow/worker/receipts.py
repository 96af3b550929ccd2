"""Notes of who has been told about a run, so that the next driver tells only the rest."""

from collections.abc import Callable
from contextlib import suppress
from zlib import crc32

from nbflow.authoring import bridge
from nbflow.model.records import RunRecord
from nbflow.system.files import replacing


def once(run: RunRecord, event: str, target: str, tell: Callable[[], object]) -> None:
    """A crash just before the note is written makes it twice, which is better than never."""
    # A run that is cleared ends anew, but its deadline stays missed.
    occasion = target if event == "deadline" else f"{target} {run.ended_at}"
    receipt = bridge.project().run_folder(run.id) / f"{event}-{crc32(occasion.encode()):x}"
    if not receipt.exists():
        tell()
        with suppress(OSError), replacing(receipt):
            pass
