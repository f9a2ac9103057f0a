import pytest

from exchange8.domain.errors import InputError
from exchange8.fix.groups import read_group
from exchange8.fix.message import parse
from tests.fix.wire import framed


def entries(body):
    return read_group(parse(framed(f"35=W|{body}")), "268", {"269", "270", "55"})


def test_each_entry_has_its_own_fields_whatever_the_venue_adds():
    assert entries("55=OUT|268=2|269=0|9001=x|270=10.00|269=1|354=6|355=|269=2|55=IN") == [
        {"269": "0", "270": "10.00"},
        {"269": "1", "55": "IN"},
    ]


@pytest.mark.parametrize("body", ["55=A", "268=0", "268=0|55=A"])
def test_an_absent_or_empty_group_has_no_entries(body):
    assert entries(body) == []


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("268=1", "promises 1 entries, and 0 follow"),
        ("268=1|269=0|269=1", "promises 1 entries, and 2 follow"),
        ("268=2|269=0|270=1|270=2|269=1", "promises 2 entries, and 1 follow"),
        ("268=-1|269=0", "not a count"),
    ],
)
def test_a_group_that_is_not_as_long_as_it_says_is_refused(body, why):
    with pytest.raises(InputError, match=why):
        entries(body)
