import pytest
from hypothesis import given
from hypothesis import strategies as st

from exchange8.domain.config import Limits
from exchange8.domain.quotes import Cbbo
from exchange8.domain.units import ONE, to_price
from exchange8.feeds.cbbo_lines import LineReader
from exchange8.feeds.packets import Malformed
from tests.feeds.wire import cuts, messages, seeded, split

LINE = b"CBBO|ABC|12330|500|100100|300"
ABC = Cbbo("ABC", to_price("1.233"), 500 * ONE, to_price("10.01"), 300 * ONE)


def read(*chunks, datagram=False):
    return messages(LineReader(Limits(line_bytes=80)), *chunks, datagram=datagram)


def test_prices_are_ten_thousandths_and_sizes_are_shares():
    assert read(LINE + b"\n\n\r\n" + LINE + b"|7\r\n") == [ABC, ABC]


def test_the_sequence_number_is_optional():
    packets = LineReader(Limits()).read(LINE + b"\n" + LINE + b"|0\n" + LINE + b"|7\n")
    assert [packet.sequence for packet in packets] == [None, 0, 7]


def test_a_line_needs_its_end_in_a_stream_but_not_in_a_datagram():
    assert read(LINE[:-1]) == []
    assert read(LINE[:-1], b"0\n") == [ABC]
    assert read(LINE, LINE + b"\n", datagram=True) == [ABC, ABC]


@pytest.mark.parametrize(
    "line",
    [
        b"CBBO|ABC|12330|500|100100",
        b"CBBO|ABC|-12330|500|100100|300",
        b"CBBO|ABC|1.233|500|10.01|300",
        b"CBBO|ABC|12330|500|10000000001|300",
        b"CBBO|ABC|12330|1000000001|100100|300",
        b"CBBO||12330|500|100100|300",
        b"CBBO|\xff|12330|500|100100|300",
        LINE + b"|7|8",
        LINE + b"|",
        b"TRADE|ABC|12330|500|100100|300",
    ],
)
def test_a_bad_line_is_counted_and_skipped(line):
    assert read(line + b"\n" + LINE + b"\n") == [Malformed(), ABC]


def test_a_line_past_the_limit_is_dropped_at_once_and_to_its_end():
    assert read(b"x" * 81) == [Malformed()]
    assert read(b"x" * 81, b"x" * 81, LINE + b"\n", LINE + b"\n") == [Malformed(), ABC]


@seeded
@given(st.lists(st.binary(max_size=90) | st.sampled_from([LINE, b"\n", b"\r", b"|", b"1"])), cuts)
def test_any_bytes_read_the_same_however_split_and_the_next_line_is_found(pieces, at):
    data = b"".join([*pieces, b"\n", LINE, b"\n"])
    assert read(*split(data, at)) == read(data)
    assert read(data)[-1] == ABC
