from msgspec import json

from exchange8.domain.operations import AmendTrade, ResolveLeg
from exchange8.domain.units import to_quantity
from exchange8.evidence.oversight import AUDIT


def told(action, before, after):
    cells = {"action": action, "subject": "A1-1", "actor": "ann", "before": before}
    return AUDIT.summary(cells | {"after": json.decode(json.encode(after))})


def test_a_leg_that_was_closed_by_hand_says_how_much_traded_and_on_what_evidence():
    command = ResolveLeg("A1-1", "ann", to_quantity(200), "XTSE's desk, 10:05")
    assert told("leg:resolve", "unknown, 0 reported", command) == (
        "Audited: leg:resolve of A1-1 by ann. Before: unknown, 0 reported. "
        "After: closed, 200 traded. Evidence: XTSE's desk, 10:05"
    )


def test_a_trade_that_was_amended_by_hand_gives_the_evidence():
    command = AmendTrade("A1", 1, "ann", 0, None, "notice 7")
    assert told("trade:amend", None, command).endswith("by ann. Evidence: notice 7")
