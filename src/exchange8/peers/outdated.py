"""A node counts its writers as it starts. One that is added later is unknown to it.

Its configuration need not show that, since a shard runs on after it has left the map.
"""

from collections.abc import Container, Mapping

from exchange8.domain.roles import role_of
from exchange8.peers.member import Member
from exchange8.runtime.database import Reader

_SHARDS = "SELECT max(partition) FROM {}.writer"
# By authority: the schema that knows the last of its writers that must run, and how to ask.
_LAST = {
    "sor": ("sor", _SHARDS.format("sor")),
    "broker": ("broker", _SHARDS.format("broker")),
    "matcher": ("sor", "SELECT max(greatest(book_partition, moving_to)) FROM sor.book_placement"),
}


async def in_use(authority: str, reader: Reader) -> int:
    """How many of its writers must run, whatever the configuration says."""
    async with reader.snapshot() as database:
        return int(await database.fetchval(_LAST[authority][1]) or 0) + 1


async def by_the_database(seats: Container[str], readers: Mapping[str, Reader]) -> str:
    """Why a node with these writers must run none of them, if so. Its readers are by schema."""
    for authority, (schema, _) in _LAST.items():
        if authority in readers:
            last = f"{authority}/{await in_use(authority, readers[schema]) - 1}"
            if last not in seats:
                return _lacking(last)
    return ""


def by_the_others(member: Member) -> str:
    """If one runs a shard that we lack, our requests would not reach it. Says so, if so."""
    return next((_lacking(source) for source in member.unseated if _is_a_further_shard(source)), "")


def _is_a_further_shard(source: str) -> bool:
    return source.startswith(("sor/", "broker/")) and not source.endswith("/0")


def _lacking(source: str) -> str:
    return f"{role_of(source)} has been added since this node started; restart it"
