from datetime import date
from decimal import Decimal

import pytest
from msgspec import to_builtins

from exchange8.domain.errors import InputError
from exchange8.feeds.account_files import read_accounts, read_limits
from exchange8.feeds.copy_file import read_copies
from exchange8.feeds.position_file import read_positions
from exchange8.feeds.reference_files import read_charges, read_closes, read_instruments

POSITIONS = "account,symbol,quantity"
COPIES, NOON = "mic,cl_ord_id,exec_id,quantity,price,time,kind,amends", "2024-03-01T12:00Z"


@pytest.fixture
def scan(tmp_path):
    def run(reader, text):
        (tmp_path / "in.csv").write_text(text)
        return reader(tmp_path / "in.csv")

    return run


@pytest.fixture
def values(scan):
    def run(reader, text):
        rows, faults, _ = scan(reader, text)
        assert faults == []
        return [row.value for row in rows]

    return run


@pytest.mark.parametrize(
    ("reader", "clean", "saved"),
    [
        (
            read_instruments,
            "symbol,listing,currency,previous_close,board_lot\nABC,XTSE,CAD,1234.5,1000",
            "\ufeffList\n\nTicker;Exchange;CCY;Close;Lot Size\nabc;xtse;cad;1.234,50;1.000\n;;;;",
        ),
        (
            read_closes,
            "symbol,close,date\nABC,10.5,2024-03-14",
            "Trade Date\tTicker\tClosing Price\n3/14/2024 0:00\tABC\t$10.50",
        ),
        (
            read_charges,
            "mic,market,take,make\nXTSE,XTSE,0.0015,-0.0011",
            "Venue,Listing,Taker Fee,Maker Fee\nxtse,xtse,1.5E-03,(0.0011)",
        ),
        (
            read_limits,
            "account,short_selling,daily_limit,tax_percent,symbols\nA1,yes,5000,1.5,ABC MNO",
            'Limits\nAcct No;Can Short;Daily Limit;Tax %;Symbols\nA1;TRUE;5.000;1,5%;"abc, mno"',
        ),
        (
            read_positions,
            f"{POSITIONS},total_cost\nA1,ABC,-1500,15750",
            'Account,Ticker,Qty,Side,Avg Cost\nA1,ABC,"1,500",Short,10.50',
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(values, reader, clean, saved):
    assert values(reader, saved) == values(reader, clean)


def test_a_blank_is_left_out_and_default_is_null(values):
    text = "account,currency,traders,overdraft,markers\nA1,CAD,,Default,Trader ID=T7; anonymous"
    assert to_builtins(values(read_accounts, text)[0]) == {
        "account": "A1",
        "currency": "CAD",
        "type": None,
        "beside": None,
        "overdraft": None,
        "markers": {"trader_id": "T7", "anonymous": True},
    }


def test_costs_and_dates_are_exact(values):
    rows = "A,ABC,3,10.00,3.33\nA,usd:stock,2,,7.125\nA,USD,5,,"
    text = f"{POSITIONS},total_cost,cost_per_share\n{rows}"
    assert [(each.asset, each.cost) for each in values(read_positions, text)] == [
        ("ABC", 10),
        ("USD:stock", Decimal("14.25")),
        ("USD", None),
    ]
    assert values(read_closes, "symbol,close,date\nA,1,14.03.2024")[0].date == date(2024, 3, 14)


@pytest.mark.parametrize(
    ("reader", "text", "told"),
    [
        (read_closes, "symbol,close,date\nA,1,01/03/2024", "which is the day and which the month"),
        (read_closes, "symbol,close,date\nA,1,2024-03-01\nA,2,2024-03-04", "one day's closes"),
        (read_closes, "symbol,close\nA,1.123456789", "has more than 8 decimal places"),
        (read_instruments, "symbol,listing,currency\nA,X,CAD\na,X,CAD", "also on line 2"),
        (read_charges, "mic,market,take,make,price_high\nX,X,0,0,0", "must be above price_low"),
        (read_accounts, "account,currency,type\nA,CAD,error", "one of cash, credit, inventory"),
        (read_accounts, "account,currency,Status\nA,CAD,Open\nB,CAD,Closed", "would be active"),
        (read_limits, "account,traders\nA,Ann Lee", "put ; between traders"),
        (read_limits, "account,traders\nA,#N/A", "is not a name"),
        (read_limits, "account,traders\nA,;", "lists nothing"),
        (read_limits, "account,traders\nA,1.23457E+11", "taken for a number"),
        (read_limits, "account;traders\nA;1,23457E+11", "taken for a number"),
        (read_copies, f"{COPIES}\nX,A-1,1.23457E+17,5,10,{NOON},,", "taken for a number"),
        (read_copies, f"{COPIES}\nX,A-1,T2,,,{NOON},bust,1E+17", "taken for a number"),
        (read_limits, "account,symbol,daily_limit\nA,ABC,5", "Only that goes by symbol"),
        (read_limits, "account,borrow\nA,5", "name it in a symbol column"),
        (read_limits, "account,symbol,borrow,overdraft\nA,B,1,5\nA,C,1,6", "another overdraft"),
        (read_positions, f"{POSITIONS},cost\nA,ABC,5,10", "total_cost or cost_per_share"),
        (read_positions, f"{POSITIONS}\nA,ABC,5", "needs its cost"),
        (read_positions, f"{POSITIONS},total_cost,cost_per_share\nA,B,5,10,10", "cost 50"),
        (read_positions, f"{POSITIONS},total_cost\nA,USD,5,300", "write USD:stock"),
        (read_positions, f"{POSITIONS},total_cost,way\nA,B,5,10,short", "in a side column"),
    ],
)
def test_what_is_in_doubt_is_a_fault_of_its_line(scan, reader, text, told):
    ((line, fault),) = scan(reader, text).faults
    assert line == len(text.splitlines())
    assert told in fault


def test_a_setting_under_another_name_is_never_lost_in_silence(scan):
    with pytest.raises(InputError, match="'Commission' looks like commission_"):
        scan(read_limits, "account,Commission\nA,5")
    with pytest.raises(InputError, match="sets nothing"):
        scan(read_limits, "account,ceiling\nA,5")
    assert scan(read_limits, "account,overdraft,Remarks\nA,5,5").ignored == ["Remarks"]


def test_a_statements_amount_is_never_taken_for_its_shares(scan, values):
    text = "Account,Symbol,Units,Amount,Book Value\nA,ABC,500,5250.00,5000.00"
    assert values(read_positions, text)[0].amount == 500
    with pytest.raises(InputError, match="'Amount' looks like quantity"):
        scan(read_positions, text.replace("Units", "Held"))
