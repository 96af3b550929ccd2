"""What a checkpoint says: how one task changed the state that it started from."""

from nbflow.model.base import Record
from nbflow.model.records import StoredValue
from nbflow.model.states import TaskState

Address = tuple[str, int]  # A chunk's key, and a place among its objects.


class Part(Record, array_like=True):
    digest: str
    place: int | None  # In the checkpoint's own file. None for a file named by the digest.
    stamp: tuple[int, int] | None = None  # That file's size and time of writing.


class Chunk(Record):
    parts: tuple[Part, ...]
    borrowed: tuple[str, ...] = ()


class Link(Record):
    """Two objects that were joined in a way that their pickles don't show."""

    owner: Address
    part: Address
    path: tuple[str | int, ...]  # From owner to part. Empty if the part pickled a copy of it.


class Recipe(Record):
    """Statements that make unsaveable values again."""

    statements: tuple[str, ...]
    makes: tuple[str, ...]
    inputs: dict[str, "Variable"] = {}
    is_handle: bool = False  # It leads outside, so its inputs matter only as it is opened.


class Variable(Record):
    task: str  # That made it.
    binding: str  # Stays the same until the name is bound again.
    key: str | None = None  # Of its chunk. None if it couldn't be saved.
    replaces: str | None = None  # The key that it had, if only its form has changed.
    why: str = ""  # It has no chunk.
    holder: str | None = None  # The kernel where it lives on.
    changed_by: str | None = None  # The first task that changed it, or may have.
    fingerprint: str | None = None  # Of its handles as they were made, if a use can be told by it.
    recipe: Recipe | None = None
    scratch: str | None = None  # A temporary file or folder that ends with it.
    links: tuple[Link, ...] = ()  # Of the parts that it holds.


class Checkpoint(Record):
    task_id: str
    state: TaskState
    code: str  # A digest.
    folder: str = ""  # Where the notebook runs.
    bound: dict[str, Variable] = {}
    altered: dict[str, Variable] = {}
    deleted: tuple[str, ...] = ()
    perhaps_bound: dict[str, str] = {}  # To the very object that it had: the binding it saw.
    chunks: dict[str, Chunk] = {}
    retired: dict[str, str] = {}  # Chunks whose objects live on in another form, and their names.
    settings: dict[str, bytes | None] = {}  # None puts back the default.
    seeders: dict[str, str] = {}  # The task that last seeded each shared generator, up to here.
    modules: tuple[str, ...] = ()
    magics: tuple[tuple[str, str], ...] = ()
    registrations: tuple[str, ...] = ()  # Code that added to a library, such as an accessor.
    follows: tuple[str, ...] = ()  # Tasks beside it that had run in its kernel.
    frame: str | None = None  # Where it failed.
    frame_locals: dict[str, Variable] = {}
    kernel: str | None = None  # That ran it.

    @property
    def mutated(self) -> set[str]:
        return {name for name, variable in self.altered.items() if variable.replaces is None}


class Stock(Record):
    """What a kernel reports as a task begins or ends."""

    xcoms: dict[str, StoredValue] = {}
    seconds: float | None = None  # That the checkpoint took.
    notes: tuple[str, ...] = ()
    problem: str | None = None  # Why the task must fail, with no retry.
    holder: str | None = None  # Unless it moves to this kernel, which has what it needs.
    ready_for: str | None = None  # The next task, if nothing can keep it from beginning.
