"""The fuzzer's targets, on their seeds and on seeded damage to them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.feeds.wire import seeded
from tests.fuzz.targets import SEEDS

PIECES = st.binary(max_size=12) | st.sampled_from([b"|", b"=", b"\n", b"\n!", b"0", b"9" * 30])


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
@seeded
@given(st.data())
def test_no_damage_to_the_wire_breaks_a_promise_that_the_targets_assert(target, data):
    wire = bytearray(data.draw(st.sampled_from(SEEDS[target])), "latin-1")
    edits = st.tuples(st.integers(0, len(wire)), st.integers(0, 4), PIECES)
    for at, length, piece in data.draw(st.lists(edits, max_size=4)):
        wire[at : at + length] = piece
    target(bytes(wire))
