"""Has the leading node reconcile for any other, so that all runs share one lock and one key."""

from collections.abc import Callable
from functools import partial
from typing import cast

from msgspec import Struct

from exchange8.peers.member import FIRST, Member
from exchange8.peers.messages import NotHere
from exchange8.recon.reconciler import Reconciler

_PATIENCE_S = 4 * 3600  # a run reads a whole day, and may be queued behind others


class _Reconcile(Struct):
    actor: str


class Leader:
    def __init__(self, member: Member, reconciler: Callable[[], Reconciler]) -> None:
        self._member = member
        self._reconciler = reconciler
        member.handlers[_Reconcile] = self._for_a_peer

    async def reconcile(self, actor: str) -> str:
        """Returns the manifest's name."""
        here = partial(self._here, actor)
        name = await self._member.at_holder(FIRST, _Reconcile(actor), here, patience_s=_PATIENCE_S)
        return cast(str, name)

    async def _for_a_peer(self, asked: _Reconcile) -> str | NotHere:
        return await self._here(asked.actor) if self._member.runs(FIRST) else NotHere()

    async def _here(self, actor: str) -> str:
        reconciler = self._reconciler()
        view = await reconciler.result(reconciler.start(actor), wait_s=None)
        assert view.manifest
        return view.manifest.name
