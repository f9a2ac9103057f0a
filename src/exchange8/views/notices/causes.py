"""Which facts are worth a notice, and what it says of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import asdict

from exchange8.domain import wire
from exchange8.domain.accounts import AccountState, House
from exchange8.domain.shards import of_shard
from exchange8.domain.units import to_ns
from exchange8.domain.wire_broker import AccountChangeView, LineView, WithdrawalView
from exchange8.domain.wire_events import Event
from exchange8.domain.wire_notices import Topic
from exchange8.views.facts import schema_of
from exchange8.views.notices.intents import Alert, Notice
from exchange8.views.notices.templates import TEMPLATES

BROKER, ROUTER = "broker", "sor"

Said = Iterator[tuple[str, Mapping[str, str]]]  # templates, each with data that names an account

_HOUSE = frozenset(House)


class _Order(Struct, gc=False):
    order_id: str
    version: int
    account: str
    key: str
    symbol: str
    side: str
    quantity: str
    state: str
    reason: str
    filled: str
    busted: str
    leaves: str
    average_price: str | None


class _PostingSet(Struct, gc=False):
    set_id: int
    kind: str
    lines: Raw  # most sets are trades, whose lines are never looked at
    shard: int = 0


_read_order, _read_set = json.Decoder(_Order).decode, json.Decoder(_PostingSet).decode


def _order(template: str) -> Callable[[Raw], Said]:
    def said(payload: Raw) -> Said:
        yield template, {name: str(v or "") for name, v in asdict(_read_order(payload)).items()}

    return said


def _posted(payload: Raw) -> Said:
    posted = _read_set(payload)
    if posted.kind not in ("transfer", "manual"):
        return
    set_id = of_shard(posted.set_id, posted.shard)
    for line in json.decode(posted.lines, type=list[LineView]):
        if line.account in _HOUSE:
            continue
        data = {"account": line.account, "asset": line.asset}
        if posted.kind == "transfer" and line.amount.startswith("-"):
            yield (
                "withdrawal.requested",
                data | {"amount": line.amount[1:], "withdrawal_id": set_id},
            )
        else:
            template = "deposit.booked" if posted.kind == "transfer" else "balance.corrected"
            yield template, data | {"amount": line.amount, "set_id": set_id}


def _withdrawal(payload: Raw) -> Said:
    view = json.decode(payload, type=WithdrawalView)
    data = {"withdrawal_id": of_shard(view.withdrawal_id, view.shard)}
    data |= {name: str(getattr(view, name)) for name in ("account", "asset", "amount", "moved")}
    yield f"withdrawal.{view.state}", data


def _account(payload: Raw) -> Said:
    view = json.decode(payload, type=AccountChangeView)
    frozen = view.state is AccountState.FROZEN
    if frozen != (view.was is AccountState.FROZEN):
        template = "account.frozen" if frozen else "account.unfrozen"
        yield template, {"account": view.account, "state": view.state.value}


class _Cause(NamedTuple):
    topics: tuple[Topic, ...]
    said: Callable[[Raw], Said]


_OF_ORDERS = {
    "traded": "order.traded",
    "filled": "order.filled",
    "busted": "order.busted",
    "corrected": "order.corrected",
    **dict.fromkeys(("cancelled", "expired", "rejected"), "order.unfilled"),
}
_OF_THE_BROKER = {
    **{
        f"exchange8:broker:order:{event}": _Cause((TEMPLATES[template].topic,), _order(template))
        for event, template in _OF_ORDERS.items()
    },
    **{
        f"exchange8:broker:withdrawal:{state}": _Cause((Topic.TRANSFERS,), _withdrawal)
        for state in ("pending", "settled", "returned")
    },
    "exchange8:broker:ledger:posted": _Cause((Topic.TRANSFERS, Topic.CORRECTIONS), _posted),
    "exchange8:broker:account:changed": _Cause((Topic.FREEZES,), _account),
}
# By schema and type of fact, the topics that it can be news for.
TOPICS: Mapping[str, Mapping[str, tuple[Topic, ...]]] = {
    BROKER: {name: cause.topics for name, cause in _OF_THE_BROKER.items()},
    ROUTER: {"exchange8:routing:alert:raised": (Topic.ROUTER, Topic.KILLS)},
}
_SCHEMAS = {
    topic: schema for schema, types in TOPICS.items() for each in types.values() for topic in each
}


def is_news_for(topic: Topic, source: str) -> bool:
    return _SCHEMAS.get(topic) == schema_of(source)


def notices_of(events: Iterable[Event]) -> Iterator[Notice]:
    """The broker's facts."""
    for event in events:
        for template, data in _OF_THE_BROKER[event.event_type].said(event.payload):
            yield Notice(template, data["account"], event.idempotency_key, to_ns(event.time), data)


def alerts_of(events: Iterable[Event]) -> Iterator[Alert]:
    """The router's."""
    for event in events:
        raised = json.decode(event.payload, type=wire.Alert)
        template = "alert.kill" if raised.kind.startswith("kill:") else "alert.router"
        yield Alert(template, raised.kind, raised.subject, raised.detail, to_ns(event.time))
