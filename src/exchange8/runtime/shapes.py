"""A statement of its own for each shape of small batch that a writer keeps committing.

`commit_batch` takes any batch, but what it spends on finding its way is a fifth of a small one's
commit. These do the same work, under the tenant of the connection that runs them.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import count, islice

from msgspec.structs import astuple

from exchange8.domain.core import Row
from exchange8.runtime.functions import advance, on_conflict
from exchange8.runtime.tables import Schema

# The position of each table that it writes, and whether that gets only one row.
Shape = tuple[tuple[int, bool], ...]
Tables = Mapping[int, list[Row]]  # a batch's rows, by their table's position
Place = tuple[str, int]  # the environment and the partition

SMALL_ROWS = 24
USUAL_AFTER = 16  # commits. Planning a statement costs about as much as that many save
MOST_USUAL = 48
_MOST_COUNTED = 1000


class Shapes:
    """Those that one connection has seen."""

    def __init__(self) -> None:
        self._usual: set[Shape] = set()
        self._seen = Counter[Shape]()

    def usual(self, tables: Tables) -> Shape | None:
        """The batch's shape, if that deserves a statement."""
        if sum(map(len, tables.values())) > SMALL_ROWS:
            return None
        shape = tuple([(n, len(rows) == 1) for n, rows in tables.items()])
        if shape not in self._usual:
            if len(self._seen) >= _MOST_COUNTED:
                self._seen.clear()
            self._seen[shape] += 1
            if self._seen[shape] < USUAL_AFTER or len(self._usual) >= MOST_USUAL:
                return None
            self._usual.add(shape)
        return shape


def records(place: Place, rows: list[Row]) -> list[tuple[object, ...]]:
    """For an array of their table's type."""
    return [place + astuple(row) for row in rows]


def values(place: Place, tables: Tables) -> list[object]:
    """For the statement of their shape, after the writer's position."""
    flat: list[object] = []
    for rows in tables.values():
        flat += astuple(rows[0]) if len(rows) == 1 else [records(place, rows)]
    return flat


def statement(schema: Schema, shape: Shape) -> str:
    """It takes what `commit_batch` does, but only these tables, and a lone row column by column.

    Each insert waits for the fence. If that is shut it writes nothing, and returns no row.
    """
    places = (f"${n}" for n in count(1))
    parts = [f"fence AS ({advance(f'{schema.name}.writer', *islice(places, 8))} RETURNING true)"]
    for position, alone in shape:
        table = schema.tables[position]
        name = f"{schema.name}.{table.name}"
        if alone:
            columns = ", ".join(islice(places, len(table.row.__struct_fields__)))
            rows = f"$1, $2, {columns} FROM fence"
        else:
            rows = f"* FROM unnest({next(places)}::{name}[]) WHERE (TABLE fence)"
        insert = f"INSERT INTO {name} SELECT {rows} {on_conflict(table)}"
        parts.append(f"_{table.name} AS ({insert})")
    return f"WITH {', '.join(parts)} TABLE fence"
