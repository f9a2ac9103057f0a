import pytest

from exchange8.fix.timestamps import format_time, parse_time
from tests.fix.wire import NOON


@pytest.mark.parametrize("digits", range(10))
def test_a_timestamp_has_up_to_nine_fractional_digits(digits):
    text = f"20270115-12:00:00.{'123456789'[:digits]}".rstrip(".")
    assert parse_time(text) == NOON + 123_456_789 - 123_456_789 % 10 ** (9 - digits)


def test_a_leap_second_is_the_start_of_the_next_minute():
    assert parse_time("20161231-23:59:60") == parse_time("20170101-00:00:00")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "20270115",
        "20270115-12:00",
        "20270115 12:00:00",
        "20270230-12:00:00",
        "20270115-24:00:00",
        "20270115-12:00:61",
        "00000000-00:00:00",
        "20270115-12:00:00Z",
        "20270115-12:00:00.1234567890",
        "20270115-12:00:00.-1",
        "20270115-12:00:00.²",
    ],
)
def test_anything_else_is_not_a_time(text):
    assert parse_time(text) is None


def test_we_send_whole_milliseconds():
    assert format_time(NOON) == "20270115-12:00:00.000"
    assert format_time(NOON - 1) == "20270115-11:59:59.999"
    assert format_time(NOON + 7_900_000) == "20270115-12:00:00.007"
