import pytest

from exchange8.domain.errors import InputError
from exchange8.domain.orders import Side, TimeInForce
from exchange8.domain.units import ONE, SECOND, to_price
from exchange8.feeds.order_file import OrderLine, read_orders

HEADER = "order_id,symbol,side,quantity,limit_price"


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        path = tmp_path / "orders.csv"
        path.write_text("\n".join(lines))
        return read_orders(path)

    return read


@pytest.fixture
def read_with(read):
    """One good order, and one more column."""
    return lambda column, cell: read(f"{HEADER},{column}", f"A1,ABC,buy,100,10.05,{cell}")[0]


def test_five_columns_make_a_day_order(read):
    assert read(HEADER, "a1,abc,BUY,100,10.05") == [
        OrderLine(
            2, "a1", "ABC", Side.BUY, 100 * ONE, 1_005_000_000, None, None, None, TimeInForce.DAY
        )
    ]


def test_a_sheet_saved_in_a_french_locale_gives_the_same_order(read):
    assert read(
        "Ordres du jour;;",
        "Order ID;Time;Symbol;Side;Quantity;Limit Price;Account;Strategy;Time In Force;Notes",
        "A1;2024-03-01 09:30:00-05:00;bbd.b;Sell Short;1 500;10,05 $;007;'001000101;IOC;urgent",
    ) == [
        OrderLine(
            line=3,
            order_id="A1",
            symbol="BBD.B",
            side=Side.SELL_SHORT,
            quantity=1500 * ONE,
            limit_price=to_price("10.05"),
            time_ns=1_709_303_400 * SECOND,
            account="007",
            strategy="001000101",
            time_in_force=TimeInForce.IOC,
        )
    ]


def test_a_repeated_order_id_names_both_lines(read):
    with pytest.raises(InputError, match="line 4: order_id 'A1' is also on line 2"):
        read(HEADER, "A1,ABC,buy,100,10", "a1,ABC,buy,100,10", "A1,DEF,sell,100,10")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A-1,ABC,buy,100,10", "order_id 'A-1' must be up to 14 letters, digits and underscores"),
        ("A1,ABC,s,100,10", "side 's' must be one of buy, sell, sell_short"),
        ("A1,ABC,buy,100.5,10", "quantity '100.5' is 100.5, which is not a whole number"),
        ("A1,ABC,sell,-100,10", "quantity '-100' must be above zero"),
        ("A1,ABC,buy,1000000001,10", "quantity '1000000001' is above 1,000,000,000"),
        ("A1,ABC,buy,100,0", "limit_price '0' must be above zero"),
        ("A1,ABC,buy,100,MKT", "limit_price 'MKT' is not a number"),
    ],
)
def test_a_bad_cell_is_named_with_its_value_and_cause(read, row, message):
    with pytest.raises(InputError, match=f"orders.csv, line 2: {message}"):
        read(HEADER, row)


def test_an_account_that_a_spreadsheet_has_rounded_is_not_taken_for_another(read_with):
    assert read_with("account", "123456789012").account == "123456789012"
    with pytest.raises(InputError, match=r"account '1\.23457E\+11' was taken for a number"):
        read_with("account", "1.23457E+11")


@pytest.mark.parametrize(
    ("cell", "strategy"),
    [
        ("001000101", "001000101"),
        ("'001000101", "001000101"),
        ('="001000101"', "001000101"),
        ('"=""001000101"""', "001000101"),
        ("113000101.0", "113000101"),
        ("1.13000101E+08", "113000101"),
        ("Dark-first", "Dark-first"),
        ("", None),
    ],
)
def test_a_strategy_is_a_whole_code_or_a_name(read_with, cell, strategy):
    assert read_with("strategy", cell).strategy == strategy


@pytest.mark.parametrize("cell", ["1000101", "1000101.0", '"1,000,101"', "1.000101E+06"])
def test_a_code_that_became_a_number_is_refused_with_the_likely_code(read_with, cell):
    with pytest.raises(InputError, match="spreadsheet dropped the leading zeros of 001000101"):
        read_with("strategy", cell)


@pytest.mark.parametrize(
    ("cell", "harm"), [("1.0001E+06", "dropped its leading zeros"), ("1.13E+08", "rounded it")]
)
def test_a_rounded_code_is_refused_with_no_guess_at_it(read_with, cell, harm):
    with pytest.raises(InputError, match=f"a spreadsheet took the code for a number and {harm};"):
        read_with("strategy", cell)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("time_in_forse", "time_in_force"),
        ("TIF", "time_in_force"),
        ("Order Duration", "time_in_force"),
        ("stratgey", "strategy"),
        ("StrategyCode", "strategy"),
        ("Acct #", "account"),
        ("timestamp", "time"),
        ("Time (UTC)", "time"),
    ],
)
def test_an_optional_column_under_another_name_is_not_ignored(read_with, name, meant):
    with pytest.raises(InputError) as caught:
        read_with(name, "x")
    assert str(caught.value).endswith(
        f"line 1: column {name!r} looks like {meant}; rename it, or add a blank {meant} column"
    )


def test_an_ioc_in_any_unknown_column_is_not_left_to_rest(read_with):
    with pytest.raises(InputError, match="line 2: 'IOC' in column 6 would be ignored"):
        read_with("type", "IOC")


@pytest.mark.parametrize("name", ["amount", "notes", "identifier", "trader"])
def test_a_column_that_resembles_none_of_ours_is_ignored(read_with, name):
    assert read_with(name, "1005.00").quantity == 100 * ONE


@pytest.mark.parametrize(
    ("column", "cell", "harmless"),
    [
        ("Order Type", "Stop Limit", "LMT"),
        ("Type", "MKT", "Equity"),
        ("StopPx", "9.50", "0.00"),
        ("destination", "OMGA", ""),
        ("Max Floor", "100", "0"),
        ("MinQty", "100", ""),
        ("expire_date", "2024-03-01", ""),
    ],
)
def test_an_instruction_that_a_file_cannot_carry_is_never_dropped(
    read_with, column, cell, harmless
):
    assert read_with(column, harmless) == read_with("notes", "")
    with pytest.raises(InputError, match=f"line 2: .*'{cell}' "):
        read_with(column, cell)
