"""When to try a request again, and what to say when no attempt has succeeded."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from exchange8.client.errors import OutcomeUnknown, Refused
from exchange8.client.repeats import Repeat, speaks_for_every_copy
from exchange8.domain.errors import Code, InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Retries:
    """The bounds on one call. `Retries(attempts=1)` turns retrying off."""

    attempts: int = 12
    within_s: float = 30  # no attempt begins later than this after the first
    first_pause_s: float = 0.1
    longest_pause_s: float = 5

    def __post_init__(self) -> None:
        if self.attempts < 1 or min(self.within_s, self.first_pause_s, self.longest_pause_s) < 0:
            raise InputError("retries: attempts must be at least 1, and no time may be negative")

    def pause_s(self, failures: int, asked_s: float = 0) -> float:
        """It doubles, and half of it is left to chance, so that clients do not return together."""
        most = min(self.first_pause_s * 2.0 ** min(failures - 1, 64), self.longest_pause_s)
        return asked_s + random.uniform(most / 2, most)


@dataclass
class Setback(Exception):
    """One attempt's failure."""

    refusal: Refused
    passing: bool = False  # another attempt might fare better
    in_doubt: bool = False  # the node may have acted on it
    left: bool = True  # it left this machine
    retry_after_s: float = 0
    answered: bool = False  # the refusal is the node's own
    url: str = ""


async def persist(
    attempt: Callable[[], Awaitable[T]], retries: Retries, repeat: Repeat, key: str | None = None
) -> T:
    deadline, failures = monotonic() + retries.within_s, 0
    doubt: Refused | None = None
    latest: dict[str, Setback] = {}  # each node's since the last doubt, the oldest first
    while True:
        try:
            return await attempt()
        except Setback as caught:
            setback, failures = caught, failures + 1
        except Exception as error:  # as from the function that supplies tokens
            if doubt is None:
                raise
            raise _unknown(doubt, doubt, key) from error
        if setback.in_doubt and repeat is not Repeat.READ:
            doubt, latest = setback.refusal, {}
        else:
            latest.pop(setback.url, None)
            latest[setback.url] = setback
        pause_s = retries.pause_s(failures, setback.retry_after_s)
        may_go_again = setback.passing and (repeat is not Repeat.NEVER or not setback.left)
        if not may_go_again or failures >= retries.attempts or monotonic() + pause_s > deadline:
            break
        await asyncio.sleep(pause_s)
    if doubt is None or speaks_for_every_copy(repeat, setback.refusal.code):
        raise _most_telling(setback, latest.values())
    raise _unknown(doubt, _most_telling(setback, latest.values()), key)


def _most_telling(last: Setback, by_node: Iterable[Setback]) -> Refused:
    """What no retry could cure, or else a node's own word, which says more than a silence."""
    answers = [each for each in by_node if each.answered]
    return (answers[-1] if answers and last.passing else last).refusal


def _unknown(doubt: Refused, last: Refused, key: str | None) -> OutcomeUnknown:
    why = doubt.detail if doubt.code is Code.OUTCOME_UNKNOWN else f"{doubt.detail}: outcome unknown"
    if last is not doubt:
        why += f". A later attempt failed too: {last.detail}"
    error = OutcomeUnknown(Code.OUTCOME_UNKNOWN, why)
    error.key, error.last = key, None if last is doubt else last
    return error
