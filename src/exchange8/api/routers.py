"""Finds the router's shard that has an order, and takes a switch to every shard."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from exchange8.api.backend import Authority, Backend, RouterInput
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.operations import Lift, SetControl, SetHalt, Switch
from exchange8.domain.shards import shard_of
from exchange8.router import reads, sharding
from exchange8.router.core.siblings import Confirm, Refresh

Router = Authority[RouterInput]

_URGENT = SetControl, SetHalt  # these go ahead of queued orders, which would be routed otherwise
_WAITS_S = 0, 0.05, 0.2
_AWAY = (Code.UNAVAILABLE, Code.OUTCOME_UNKNOWN)


class Unconfirmed(Refusal):
    """A switch is committed, and some shard has yet to say that it has it."""


async def router_of(backend: Backend, order_id: str) -> Router:
    """The shard that has the order or, for a new id, the one that the map gives it to."""
    routers = backend.routers
    if len(routers) == 1:
        return routers[0]
    mapped = routers[shard_of(order_id, backend.reference.config.shards.routers)]
    in_force = not mapped.trouble  # if our map is not, a node with another may yet take the id
    owner = await _owner(backend, order_id)
    if not (owner or in_force):
        await mapped.writer.ask(Refresh())  # which waits for it to take over, or is refused
        owner = await _owner(backend, order_id)
    return owner or mapped


async def _owner(backend: Backend, order_id: str) -> Router | None:
    async with backend.reader.snapshot() as database:
        found = await sharding.owners(database, [order_id])
    return backend.routers[found[0].shard] if found else None


async def switch(backend: Backend, command: Switch) -> int:
    """Carry it out on every shard, and say how many live orders it reached.

    One shard decides it, and its outbox would bring the others round. They are told as well, so
    that it is in force everywhere by the time of the answer.
    """
    origin, reached = await _decide(backend.routers, command)
    if others := [router for router in backend.routers if router is not origin]:
        answers: Sequence[int | None] = [None] * len(others)
        with suppress(Refusal):  # the database is away
            async with backend.reader.snapshot() as database:
                news = Confirm(await reads.controls_after(database, command, origin.partition))
            if not news.controls:  # a breaker is one session's
                return reached
            answers = await asyncio.gather(*(_confirm(each, news, command) for each in others))
        if away := [
            str(each.partition) for each, n in zip(others, answers, strict=True) if n is None
        ]:
            state = "lifted" if isinstance(command, Lift) else "in force"
            raise Unconfirmed(
                Code.UNAVAILABLE,
                f"it is {state} on router shard {origin.partition}, but shard {', '.join(away)} "
                "has not answered. A shard that is down takes it up before it trades again; "
                "a repeat is safe",
            )
        reached += sum(filter(None, answers))
    return reached


async def _decide(routers: Sequence[Router], command: Switch) -> tuple[Router, int]:
    """By the first shard that is running, and that knows of what the command names."""
    refusals = []
    for router in routers:
        try:
            reached = await router.writer.ask(command, first=isinstance(command, _URGENT))
        except Refusal as refusal:
            if refusal.code not in (*_AWAY, Code.NOT_FOUND):
                raise
            refusals.append(refusal)
        else:
            assert isinstance(reached, int)
            return router, reached
    raise next((each for each in refusals if each.code in _AWAY), refusals[0])


async def _confirm(router: Router, news: Confirm, command: Switch) -> int | None:
    """A shard that has only just taken over is worth waiting for, unless more halts are waiting."""
    for wait_s in _WAITS_S[:1] if isinstance(command, SetHalt) else _WAITS_S:
        await asyncio.sleep(wait_s)
        with suppress(Refusal):
            reached = await router.writer.ask(news, first=isinstance(command, _URGENT))
            assert isinstance(reached, int)
            return reached
    return None
