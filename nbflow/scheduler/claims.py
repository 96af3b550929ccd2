"""Which file defines each DAG, where several files bid for an id."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import NamedTuple

from nbflow.model.catalog import Claim, FileRecord
from nbflow.model.errors import LoadError
from nbflow.model.spec import DagSpec, LoadedFile
from nbflow.notebook.schedule_file import SUFFIX, dag_id_of


class Settled(NamedTuple):
    winners: dict[str, tuple[str, Claim]]  # The file and its claim, by DAG id.
    clashes: list[LoadError]


def settle(files: Iterable[FileRecord], holders: Mapping[str, str]) -> Settled:
    """`holders` are the files that define DAGs now: a stray copy must not stop the original."""
    files = list(files)
    schedules = [record for record in files if record.file.lower().endswith(SUFFIX)]
    taken_over = {(c.dag_id, c.source_file) for record in schedules for c in record.claims}
    # Else a typo in a schedule would let its notebook run with other settings.
    broken = {dag_id_of(PurePath(record.file)) for record in schedules if record.errors}
    bids: dict[str, list[tuple[str, Claim]]] = defaultdict(list)
    for record in files:
        for claim in record.claims:
            yields = record.file.lower().endswith(".ipynb") and any(
                name in broken or (name, record.file) in taken_over
                for name in (claim.dag_id, dag_id_of(PurePath(record.file)))
            )
            if not yields:
                bids[claim.dag_id].append((record.file, claim))
    settled = Settled({}, [])
    for dag_id, bidders in bids.items():
        # A file that imports a constant from another DAG's file is no rival to it.
        rivals = [bid for bid in bidders if not bid[1].is_imported] or bidders
        if len(rivals) == 1:
            settled.winners[dag_id] = rivals[0]
            continue
        kept = [bid for bid in rivals if bid[0] == holders.get(dag_id)]
        if kept:
            settled.winners[dag_id] = kept[0]
        losers = [bid for bid in rivals if bid not in kept[:1]]
        settled.clashes.extend(_clash(dag_id, file, [f for f, _ in rivals]) for file, _ in losers)
    return settled


def combine(loaded: Iterable[LoadedFile]) -> tuple[list[DagSpec], list[LoadError]]:
    """The DAGs and the errors that these files give together."""
    by_file = {each.file: each for each in loaded}
    winners, clashes = settle(
        (
            FileRecord(
                file,
                each.errors,
                tuple(Claim(d.dag_id, d.source_file, "", d.is_imported) for d in each.dags),
            )
            for file, each in by_file.items()
        ),
        {},
    )
    won = {(dag_id, file) for dag_id, (file, _) in winners.items()}
    specs = [
        dag for file, each in by_file.items() for dag in each.dags if (dag.dag_id, file) in won
    ]
    return specs, [error for each in by_file.values() for error in each.errors] + clashes


def _clash(dag_id: str, file: str, rivals: list[str]) -> LoadError:
    others = " and ".join(other for other in rivals if other != file) or "it, further up"
    return LoadError(
        file, f"The DAG id {dag_id!r} in {file} is also used in {others}. Rename one of them."
    )
