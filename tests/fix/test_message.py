from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange8.domain.errors import InputError
from exchange8.fix.message import DATA_AFTER, checksum, frame, join, parse, readable, wire_text
from tests.fix.wire import framed


def test_a_message_is_framed_with_its_length_and_checksum():
    raw = frame("FIX.4.2", join([("35", "0"), ("34", "7")]))
    assert raw == b"8=FIX.4.2\x019=10\x0135=0\x0134=7\x0110=169\x01"
    message = parse(raw)
    assert (message.raw, message.type) == (raw, "0")
    assert message.fields == {"8": "FIX.4.2", "9": "10", "35": "0", "34": "7", "10": "169"}


def test_body_length_counts_bytes():
    raw = frame("FIX.4.4", join([("35", "5"), ("58", wire_text("再见"))]))
    assert raw == framed("35=5|58=再见")
    assert b"\x019=15\x01" in raw
    assert parse(raw).text == "再见"


def test_a_value_may_hold_an_equals_sign_or_a_nul():
    assert parse(framed("35=5|58=a=b\0c")).fields["58"] == "a=b\0c"


@pytest.mark.parametrize("data", ["a|b", "|", "", "|35=5|34=9", "|10=000|", "95=3|96=x"])
def test_a_data_field_is_read_by_its_length_whatever_it_holds(data):
    message = parse(framed(f"35=8|34=2|354={len(data)}|355={data}|11=A"))
    fields = [("35", "8"), ("34", "2"), ("354", str(len(data))), ("355", data.replace("|", "\1"))]
    assert message.pairs()[2:-1] == [*fields, ("11", "A")]
    assert message.fields == dict(message.pairs())


def test_every_data_field_of_both_versions_is_known(shared):
    declared = {}
    for version in "42", "44":
        fields = ElementTree.parse(shared / f"data/quickfix/FIX{version}.xml").find("fields")
        numbers = {field.get("name"): field.get("number") for field in fields}
        for name in (field.get("name") for field in fields if field.get("type") == "DATA"):
            declared[numbers.get(f"{name}Len") or numbers[f"{name}Length"]] = numbers[name]
    assert declared == DATA_AFTER


def test_repeating_groups_keep_their_order():
    message = parse(framed("35=8|453=2|448=B|452=3|448=A|452=1|11=X"))
    assert join(message.pairs()[3:-1]) == "453=2|448=B|452=3|448=A|452=1|11=X|".replace("|", "\1")


@pytest.mark.parametrize(
    "text",
    [
        "34=1|35=0",
        "35=0|34",
        "35=0|=1",
        "35=0|3x=1",
        "35=0||34=1",
        "35=0|²=1",
        "35=0|95=9|96=short",
        "35=0|95=2|96=longer",
        "35=0|95=x|96=a",
        "35=0|95=-1|96=a",
        f"35=0|95={'9' * 5000}|96=a",
    ],
    ids=lambda text: text[:24],
)
def test_a_garbled_message_is_none(text):
    assert parse(framed(text)) is None


@pytest.mark.parametrize(
    ("value", "number"),
    [("7", 7), ("007", 7), ("0", 0), ("", None), ("-1", None), ("1.0", None), ("9" * 19, None)],
)
def test_a_number_is_digits_that_a_bigint_holds(value, number):
    assert parse(framed(f"35=0|34={value}")).number("34") == number


def test_a_users_text_that_holds_soh_is_refused():
    with pytest.raises(InputError, match="FIX tag 58 holds the field separator"):
        join([("11", "A"), ("58", "hello\x0138=1000000")])


def test_a_peers_text_is_made_safe_to_show():
    assert readable("a\0b\x1b[2J\n\xff") == "a\ufffdb\ufffd[2J\ufffd\ufffd"
    assert readable("x" * 1000) == "x" * 200


@pytest.mark.parametrize("length", [0, 1, 255, 256, 257, 258, 512, 513, 65_536])
def test_the_checksum_is_the_sum_of_the_bytes_however_long(length):
    for data in b"\xff" * length, (bytes(range(251)) * 262)[:length]:
        assert checksum(data) == sum(data) % 256


PIECES = ["|", "|", "=", "|95=", "|96=", "|58=", "|12345678901=", "1", "3", "-", "x", "\0", "é"]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_whatever_parses_can_be_listed_and_put_together_again(pieces):
    raw = framed("35=A|34=" + "".join(pieces))
    if message := parse(raw):
        assert message.fields == dict(message.pairs())
        assert "".join(f"{tag}={value}\1" for tag, value in message.pairs()) == raw.decode(
            "latin-1"
        )
