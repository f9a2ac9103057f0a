from decimal import Decimal

import pytest

from exchange8.domain.config import Config, Option, Token
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.strategies import Strategy, VenueList, resolve_strategy
from exchange8.domain.units import ONE

T, C, M = Token(token="T", mic="XTSE"), Token(token="C", mic="CHIC"), Token(token="M", mic="MATN")
CONFIG = Config(
    environment="paper",
    broker="079",
    strategies={"sweep": "001000101"},
    tokens=(T, C, M),
    options=(
        Option(type="dark", code="01", tokens=("M",), rest_ms=50),
        Option(type="lit", code="0001", tokens=("C", "T"), dynamic_seq=False),
        Option(type="lit", code="0002", tokens=()),
        Option(type="lit", code="0003", tokens=("T",), status="D"),
        Option(type="post", code="01", tokens=("T",), price_factor=Decimal("0.5")),
    ),
)


def test_each_part_of_a_code_names_an_option_of_its_own_type():
    assert resolve_strategy("013000101", CONFIG) == Strategy(
        "013000101",
        dark=VenueList("01", (M,), ONE, by_charge=True, rest_ms=50),
        spray=True,
        sequential=True,
        lit=VenueList("0001", (C, T), ONE, by_charge=False, rest_ms=0),
        post=VenueList("01", (T,), ONE // 2, by_charge=True, rest_ms=0),
    )


@pytest.mark.parametrize(
    ("mode", "spray", "sequential"),
    [(0, False, False), (1, True, False), (2, False, True), (3, True, True)],
)
def test_the_mode_picks_the_lit_phases(mode, spray, sequential):
    strategy = resolve_strategy(f"00{mode}000200", CONFIG)
    assert (strategy.spray, strategy.sequential) == (spray, sequential)


def test_zeros_name_no_option():
    strategy = resolve_strategy("000000000", CONFIG)
    assert (strategy.dark, strategy.lit, strategy.post) == (None, None, None)


def test_a_name_stands_for_its_code():
    assert resolve_strategy("sweep", CONFIG) == resolve_strategy("001000101", CONFIG)


@pytest.mark.parametrize(
    ("code", "why"),
    [
        *(
            (text, "neither nine digits nor a strategy's name (sweep)")
            for text in ["", "swept", "00100010x", "-01000101", "00100010\N{FULLWIDTH DIGIT ONE}"]
        ),
        ("0010001010", "its length is 10 digits, not 9"),
        ("1000101", "If a spreadsheet dropped the leading zeros of 001000101"),
        ("004000101", "the mode, its third digit, is 4"),
        ("021000101", "dark option 02 is not configured"),
        ("001000901", "lit option 0009 is not configured"),
        ("001000102", "post option 02 is not configured"),
        ("001000301", "lit option 0003 is disabled"),
        ("000000101", "mode 0 has no lit phase, but lit option 0001 lists venues"),
    ],
)
def test_a_refusal_names_the_part_at_fault(code, why):
    with pytest.raises(Refusal) as refused:
        resolve_strategy(code, CONFIG)
    assert refused.value.code is Code.STRATEGY_CODE_INVALID
    assert why in refused.value.detail
