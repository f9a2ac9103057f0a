"""Faults that users of other FIX engines have reported."""

import pytest

from exchange8.domain.schedules import Schedule
from exchange8.domain.units import dollars, to_price
from exchange8.fix.message import parse
from exchange8.fix.rows import LoggedMessage
from exchange8.runtime.memory_store import MemoryStore
from exchange8.runtime.store import StoreAway
from tests.fix.peers import AGAIN, LOGON, Pair, Scripted, logged_on


def test_the_link_drops_just_as_a_resend_request_is_due():
    us = logged_on()
    us.end.receive(us.encode("35=8|34=3|11=B"))
    assert us.drop() == []
    assert us.log_on(4) == [f"35=A|34=3|{LOGON}", "35=2|34=4|7=2|16=0"]


@pytest.mark.parametrize("initiator", [True, False])
def test_a_logon_without_a_reset_arrives_with_a_high_sequence_number(initiator):
    us = Scripted(initiator)
    assert us.log_on(500) == [f"35=A|34=1|{LOGON}", "35=2|34=2|7=1|16=0"]
    assert us.receive("35=0|34=501") + us.receive("35=8|34=502|11=A") == []
    assert us.receive(f"35=4|34=1|{AGAIN}|36=502|123=Y") + us.receive("35=0|34=503") == []
    assert (us.heard(), us.row.next_in) == (["LoggedOn", "skipped", "8:A", "Ready"], 504)


def test_both_sides_have_a_gap_at_once():
    pair = Pair()
    pair.connect()
    pair.drop()
    pair.broker.send("35=F|11=A")
    pair.venue.send("35=8|11=B")
    asking = [f"35=A|34=3|{LOGON}", "35=2|34=4|7=2|16=0"]
    filling = f"35=4|34=3|{AGAIN}|36=5|123=Y"
    assert pair.connect() == (
        [*asking, f"35=F|34=2|{AGAIN}|11=A", filling],
        [*asking, f"35=8|34=2|{AGAIN}|11=B", filling],
    )
    assert pair.broker.heard()[2:] == ["LoggedOn", "resent F:A", "8:B", "Ready"]
    assert pair.venue.heard()[2:] == ["LoggedOn", "resent 8:B", "F:A", "Ready"]
    assert pair.broker.numbers == pair.venue.numbers == {"out": 5, "in": 5}


def test_a_gap_fill_is_sent():
    us = logged_on()
    assert us.receive("35=2|34=2|7=1|16=0") == [f"35=4|34=1|{AGAIN}|36=2|123=Y"]
    assert us.send("35=D|11=A") == ["35=D|34=2|11=A"]


def test_orders_from_before_a_disconnect_are_asked_for_afterwards():
    pair = Pair()
    pair.connect()
    pair.drop()
    pair.broker.send("35=D|11=STALE", "35=F|11=CANCEL")
    pair.wait(5)
    pair.broker.send("35=D|11=FRESH")
    pair.connect()
    assert pair.venue.heard()[2:] == ["LoggedOn", "skipped", "F:CANCEL", "D:FRESH", "Ready"]
    assert "withheld D:STALE" in pair.broker.heard()


def test_a_message_with_repeating_groups_is_resent():
    us, body = logged_on(), "11=A|453=2|448=Z|447=D|452=3|448=B|447=D|452=1|55=ABC"
    assert us.send(f"35=F|{body}") == [f"35=F|34=2|{body}"]
    us.wait(5)
    assert us.receive("35=2|34=2|7=2|16=0") == [f"35=F|34=2|{AGAIN}|{body}"]


@pytest.mark.parametrize("what", ["peer closes first", "link is down", "process is down"])
def test_the_peer_closes_first_or_we_are_down_at_the_daily_boundary(what):
    us = logged_on(schedule=Schedule(start="08:00", end="12:00:20", zone="UTC"))
    if what == "peer closes first":
        us.wait(17)
        us.receive("35=5|34=2")
    elif what == "link is down":
        us.drop()
    else:
        us.writer.stand_down()
    us.until("01-18 09:00")
    if what == "process is down":
        us.start()
    assert us.log_on(1) == [f"35=A|34=1|{LOGON}"]
    assert (us.heard(), us.row.session_date) == (["Dropped", "reset", "LoggedOn"], "2027-01-18")


@pytest.mark.parametrize(
    ("day", "start", "end"),  # in UTC. New York changes its clocks two weeks before London
    [("03-12", "08:00", "21:00"), ("03-15", "08:00", "20:00"), ("03-29", "07:00", "20:00")],
)
def test_a_session_starts_in_one_time_zone_and_ends_in_another(day, start, end):
    zones = {"zone": "Europe/London", "end_zone": "America/New_York"}
    us = Scripted(schedule=Schedule(start="08:00:01", end="16:00:01", **zones))
    for moment, wanted in (start, True), (end, False):
        us.until(f"{day} {moment}")
        assert us.wanted == {"BROKER:VENUE": not wanted}
        us.wait(1)
        assert us.wanted == {"BROKER:VENUE": wanted}


@pytest.mark.parametrize("field", ["354=10|355=a|11=B|中", "58=已成交", "58=a\0b"])
def test_a_data_field_holds_soh_or_text_holds_chinese_or_a_nul(field):
    us = logged_on()
    message = us.encode(f"35=8|34=2|11=A|{field}")
    assert us.receive(message, "35=1|34=3|112=X") == ["35=0|34=2|112=X"]
    assert us.heard() == ["8:A"]
    assert us.data.rows(LoggedMessage)[2].raw == message


def test_a_price_is_1_233():
    us = logged_on()
    assert us.send(f"35=D|44={dollars(to_price('1.233'))}") == ["35=D|34=2|44=1.233"]
    assert to_price(parse(us.encode("35=8|31=1.233")).fields["31"]) == 123_300_000


@pytest.mark.parametrize("fraction", ["123456", "123456789"])
def test_sending_time_has_microseconds_or_nanoseconds(fraction):
    us = logged_on()
    assert us.receive(f"35=8|34=2|52=20270115-12:00:00.{fraction}|11=A") == []
    assert us.heard() == ["8:A"]


def test_the_store_fails_while_a_logon_is_being_written(monkeypatch):
    async def away(*_):
        raise StoreAway("the store is away")

    us = Scripted()
    with monkeypatch.context() as patch:
        patch.setattr(MemoryStore, "commit", away)
        with pytest.raises(StoreAway):
            us.connect()
    us.start()
    assert (us.wait(), us.data.rows(LoggedMessage)) == ([], [])
    assert us.connect() == [f"35=A|34=1|{LOGON}"]
