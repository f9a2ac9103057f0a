import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange8.fix.dictionary import Dictionary
from exchange8.fix.message import parse
from exchange8.fix.validation import dictionary_fault
from tests.fix.peers import logged_on
from tests.fix.venue_dictionary import XML
from tests.fix.wire import NOON, addressed, framed

DICTIONARY = Dictionary.parse(XML)


def verdict(body, strict):
    """The reason and the tag, as `373/371`."""
    message = parse(framed(addressed(f"35=8|34=2|{body}", "A", "B", NOON)))
    fault = dictionary_fault(message, DICTIONARY, strict)
    return fault and f"{fault.reason.value}/{fault.tag}"


@pytest.mark.parametrize(
    "body",
    [
        "31=-.5|18=G 1|114=N|75=20270115|200=202701w2|273=23:59:60.123|11=A",
        "453=0|11=A",
        "453=02|448=X|452=01|802=2|523=a|523=b|448=Y|452=3|11=A",
        "453=1|448=X|452=1|58=the party's|58=the report's|11=A",
        "11=A|93=3|89=a|b",
    ],
)
def test_a_sound_message_passes_even_if_strict(body):
    assert verdict(body, strict=True) is None


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("11=A|9001=x|9001=", "0/9001"),
        ("11=A|38=100", "2/38"),
        ("11=A|54=9", "5/54"),
        ("11=A|18=1 Z", "5/18"),
        ("453=2|448=X|9001=x|452=1|448=Y|452=1|11=A", "0/9001"),
        ("453=1|448=X|802=0|452=1|11=A", "15/452"),
    ],
)
def test_what_a_venue_adds_is_rejected_only_if_strict(body, fault):
    assert (verdict(body, strict=False), verdict(body, strict=True)) == (None, fault)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("54=1", "1/11"),
        ("11=A|453=2|448=X|448=Y|452=1", "1/452"),
        ("11=", "4/11"),
        ("11=A|31=1e3", "6/31"),
        ("11=A|31=+1", "6/31"),
        ("11=A|54=12", "6/54"),
        ("11=A|114=y", "6/114"),
        ("11=A|75=20271301", "6/75"),
        ("11=A|273=24:00:00", "6/273"),
        ("11=A|453=-1", "6/453"),
        ("11=A|54=1|54=1", "13/54"),
        ("11=A|49=A", "14/49"),
        ("93=1|89=x|11=A", "14/11"),
        ("11=A|453=1|452=1|448=X", "15/452"),
        ("11=A|453=1|448=X|452=1|452=3", "15/452"),
        ("11=A|453=2|448=X|452=1", "16/453"),
        ("11=A|453=0|448=X|452=1", "16/453"),
        ("11=A|453=1|448=X|452=1|448=Y|452=1", "16/453"),
        ("11=A|453=1|448=X|452=1|802=2|523=a", "16/802"),
        pytest.param(f"11=A|453={'9' * 5000}", "16/453", id="a count of 5,000 digits"),
    ],
)
def test_a_broken_message_is_always_rejected(body, fault, strict):
    assert verdict(body, strict) == fault


PIECES = "11=A 453=1 453=2 448=X 452=1 452=9 802=1 523=a 58=x 38=1 9001=x 49=A 93=0|89="


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=10))
def test_what_passes_strictly_passes_leniently(pieces):
    body = "|".join(pieces)
    lenient, strict = verdict(body, strict=False), verdict(body, strict=True)
    assert strict or not lenient


@pytest.mark.parametrize(
    ("message", "reject", "heard"),
    [
        ("35=8|34=2|11=A|31=x", "372=8|371=31|373=6", ["skipped", "set aside 8:A"]),
        ("35=W|34=2", "372=W|371=55|373=1", ["skipped"]),
        ("35=ZZ|34=2", "372=ZZ|373=11", []),
    ],
)
def test_a_session_rejects_by_its_dictionary_and_the_application_learns_what_it_missed(
    message, reject, heard
):
    us = logged_on(dictionary=DICTIONARY)
    (sent,) = us.receive(message, "35=0|34=3")
    assert sent.startswith(f"35=3|34=2|45=2|{reject}|58=")
    assert (us.heard(), us.takes_orders, us.row.next_in) == (heard, True, 4)


@pytest.mark.parametrize(("version", "code"), [("FIX.4.4", "|373=13"), ("FIX.4.2", "")])
@pytest.mark.parametrize("tag", ["11", "14", "17", "31", "32", "39", "150"])
def test_without_a_dictionary_a_report_that_says_two_things_is_set_aside(version, code, tag):
    us = logged_on(begin_string=version)
    assert us.receive(f"35=8|34=2|{tag}=1|{tag}=2|11=A") == [
        f"35=3|34=2|45=2|372=8|371={tag}{code}|58=Tag appears more than once: {tag}"
    ]
    assert us.heard() == ["skipped", "set aside 8:A"]


def test_without_a_dictionary_tags_that_groups_hold_may_repeat():
    us = logged_on()
    assert us.receive("35=8|34=2|11=A|55=A|54=1|9000=2|55=B|54=2|55=C|54=1") == []
    assert us.heard() == ["8:A"]
