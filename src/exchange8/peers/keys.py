"""Whether a node's signing keys are those of the nodes that are serving.

A node shows its public keys in the register only while they agree with all that are shown there.
So the deployment's keys outlast the node that brought them, and change only when no node has them.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from exchange8.peers.link import SILENCE_S
from exchange8.peers.register import Entry

RETURN_S = 10  # for a node whose row has lapsed to sign again, while the database answers


class _Rival(NamedTuple):
    certificate: bytes
    files: list[str]  # that differ
    seen_s: float


class Keys:
    """One node's. After an outage every row has lapsed, so absence alone does not prove them."""

    def __init__(self, ours: dict[str, str]) -> None:
        self.ours = ours
        self._rivals: dict[str, _Rival] = {}  # those that it gives way to, by name
        self._draining: set[bytes] = set()  # by certificate
        self._compared_s = self._unbroken_since_s = -inf

    def compare(self, own: Entry, entries: Sequence[Entry], now_s: float) -> list[str]:
        """The files in which ours are wrong. `entries` has the living, oldest first."""
        if now_s > self._compared_s + SILENCE_S:
            self._unbroken_since_s = now_s
        self._compared_s = now_s
        living = {entry.certificate for entry in entries}
        showing = {entry.name for entry in entries if entry.keys}  # one that restarts has yet to
        for name, (certificate, _, seen_s) in list(self._rivals.items()):
            has_spoken = certificate in living or name in showing
            if has_spoken or now_s >= max(seen_s, self._unbroken_since_s) + RETURN_S:
                del self._rivals[name]
        self._draining &= living
        for entry in (each for each in entries if each.certificate not in self._draining):
            if entry.name == own.name:
                if own.keys:  # if a younger node shows others, it is for that one to give way
                    break
            elif files := [f for f, key in entry.keys.items() if self.ours.get(f, key) != key]:
                self._rivals[entry.name] = _Rival(entry.certificate, files, now_s)
        return sorted({file for rival in self._rivals.values() for file in rival.files})

    def hear_of_drain(self, entry: Entry) -> None:
        """Its row may be gone before we have read that it shows no keys."""
        self._draining.add(entry.certificate)
        self._rivals.pop(entry.name, None)


def complaint(files: Sequence[str]) -> str:
    return (
        "this node's keys are not those of the nodes that are serving. Copy their "
        f"{' and '.join(files)} and restart it; or, to change keys, drain them"
    )
