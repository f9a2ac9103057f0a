import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange8.fix.framing import Framer, Unreadable
from exchange8.fix.message import checksum
from tests.fix.wire import framed

GARBLED, TOO_LARGE = Unreadable.GARBLED, Unreadable.TOO_LARGE
FIRST, SECOND = framed("35=0|34=1|49=VENUE"), framed("35=0|34=2|49=VENUE")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read(data, cuts=(), limit=1000):
    framer, edges = Framer(limit), [0, *sorted(cuts), None]
    found = [item for start, end in pairwise(edges) for item in framer.feed(data[start:end])]
    return [getattr(item, "raw", item) for item in found]


def carrying(inner, padding=0):
    data = "x" * padding + inner.decode()
    return framed(f"35=8|212={len(data)}|213={data}")


def test_messages_are_found_wherever_the_stream_is_cut():
    data = FIRST + SECOND
    assert all(read(data, [cut]) == [FIRST, SECOND] for cut in range(len(data)))
    assert read(data, range(len(data))) == [FIRST, SECOND]


def test_bytes_between_messages_are_passed_over():
    assert read(b"\r\n8=" + FIRST + b"\0\xff8=FI" + SECOND) == [FIRST, SECOND]


@pytest.mark.parametrize(
    "bad",
    [
        FIRST[:-4] + b"999\x01",
        FIRST.replace(b"VENUE", b"VENUF"),
        FIRST.replace(b"9=19", b"9=9"),
        FIRST.replace(b"9=19", b"9=xx"),
        FIRST.replace(b"9=19\x01", b""),
        framed("34=1|35=0"),
    ],
    ids=["checksum", "a changed byte", "short length", "bad length", "no length", "type not third"],
)
def test_the_message_after_a_garbled_one_is_found(bad):
    assert read(bad + SECOND) == [GARBLED, SECOND]


def test_a_length_that_is_too_long_costs_the_message_that_it_runs_into():
    assert read(FIRST.replace(b"9=19", b"9=39") + FIRST + SECOND) == [GARBLED, SECOND]


def test_a_message_inside_a_data_field_is_only_data():
    assert read(carrying(FIRST)) == [carrying(FIRST)]


def test_the_limit_is_on_the_whole_message():
    assert read(FIRST, limit=len(FIRST)) == [FIRST]
    assert read(FIRST, limit=len(FIRST) - 1) == [TOO_LARGE]


def test_a_message_over_the_limit_is_known_by_its_head_and_skipped_whole():
    large = carrying(FIRST, padding=2000)
    assert read(large[:20]) == [TOO_LARGE]
    assert read(large + SECOND) == [TOO_LARGE, SECOND]
    assert read(large + SECOND, range(0, 2200, 7)) == [TOO_LARGE, SECOND]


DATA = ["|", "=", "\0", "中", "x", "8=FIX.4.4|9=5|", "10=000|"]
CUTS = st.lists(st.integers(0, 400), max_size=12)
PIECES = [FIRST, carrying(SECOND), FIRST[:25], b"8=FIX", b".4.4\x019=", b"\x01", b"5", b"10="]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=20), max_size=14), CUTS)
def test_any_bytes_read_the_same_however_they_are_split(pieces, cuts):
    data = b"".join(pieces)
    assert read(data, cuts, limit=90) == read(data, limit=90)


@seeded
@given(st.lists(st.lists(st.sampled_from(DATA), max_size=8).map("".join), max_size=5), CUTS)
def test_messages_with_any_data_survive_any_split(texts, cuts):
    messages = [framed(f"35=8|95={len(text.encode())}|96={text}") for text in texts]
    assert read(b"".join(messages), cuts) == messages


NOISE = [b"x", b"8=FIX", b"8=FIX.4.4\x019=900\x01", b"8=FIX.4.4\x019=9999999999\x01"]


@pytest.mark.parametrize("noise", NOISE)
def test_endless_noise_is_not_kept(noise):
    framer, chunk = Framer(1000), (noise * 500)[:500]
    tracemalloc.start()
    try:
        for _ in range(200):
            framer.feed(chunk)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * len(chunk) / 4


@pytest.mark.parametrize("step", [1, 20_000])
@pytest.mark.parametrize("piece", [NOISE[2], carrying(FIRST, padding=800)], ids=["heads", "whole"])
def test_no_byte_is_summed_twice_so_the_work_is_linear(piece, step, monkeypatch):
    summed = []
    monkeypatch.setattr(
        "exchange8.fix.message.checksum", lambda data: summed.append(len(data)) or checksum(data)
    )
    data = (piece * 1000)[:10_000]
    read(data, range(0, len(data), step))
    assert len(data) / 2 < sum(summed) <= len(data)
