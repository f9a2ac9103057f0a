import os
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exchange8.domain.core import Break
from exchange8.domain.orders import Liquidity
from exchange8.domain.units import MILLISECOND, ONE, to_price
from exchange8.sandbox.venue_inputs import Depth, Halt
from exchange8.sandbox.venue_records import Status
from tests.sandbox.venue_client import PEG, Client, Venues, levels, show

DICTIONARIES = Path(__file__).parents[3] / "shared/data/quickfix"
VERSIONS = ["FIX.4.2", "FIX.4.4"]


@pytest.fixture
def venues():
    return Venues()


def test_an_ioc_is_acknowledged_filled_level_by_level_and_its_remainder_cancelled(venues):
    client = Client(venues.open(asks="100@10.01 300@10.02 500@10.03"))
    assert show(client.order("A", "buy 500 @ 10.02", "59=3"), "150 39 32 31 14 151 6") == [
        "150=0 39=0 14=0 151=500 6=0.00",
        "150=F 39=1 32=100 31=10.01 14=100 151=400 6=10.01",
        "150=F 39=1 32=300 31=10.02 14=400 151=100 6=10.0175",
        "150=4 39=4 14=400 151=0 6=10.0175",
    ]


def test_fix_42_tells_of_fills_in_its_own_way(venues):
    client = Client(venues.open(bids="100@9.99 100@9.98", begin_string="FIX.4.2"))
    assert show(client.order("A", "short 150 @ 9.98"), "20 150 39 54 32") == [
        "20=0 150=0 39=0 54=5",
        "20=0 150=1 39=1 54=5 32=100",
        "20=0 150=2 39=2 54=5 32=50",
    ]


def test_each_side_of_a_trade_is_told_its_liquidity_and_charge(venues):
    venue = venues.open(clients=("BROKER", "OTHER"))
    maker, taker = Client(venue), Client(venue, "OTHER")
    maker.order("A", "sell 37 @ 10.01")
    taken = taker.order("A", "buy 37 @ 10.05")[1:]
    assert show(taken + maker.news(), "54 39 31 851 12 13") == [
        "54=1 39=2 31=10.01 851=2 12=0.0015 13=1",
        "54=2 39=2 31=10.01 851=1 12=-0.0011 13=1",
    ]


@pytest.mark.parametrize(
    ("extra", "reason", "words"),
    [
        ("55=NOPE", "1", "unknown symbol"),
        ("59=2", "99", "no auctions"),
        ("59=7", "99", "no auctions"),
        ("59=1", "99", "TimeInForce (59)"),
        ("40=1", "99", "OrdType (40)"),
        ("40=P", "99", "OrdType (40)"),
        (PEG, "99", "only at a dark venue"),
        ("44=-", "99", "Price (44) is missing"),
        ("44=0", "99", "Price (44) must be above zero"),
        ("44=1e1", "99", "Price (44) must be a plain number"),
        ("44=10.005", "99", "multiple of 0.01"),
        ("38=-", "99", "OrderQty (38) is missing"),
        ("38=0", "99", "OrderQty (38) must be above zero"),
        ("38=-100", "99", "no sign"),
        ("38=1.5", "99", "whole shares"),
        ("38=999999999999999", "99", "too large"),
        ("111=1", "99", "MaxFloor (111)"),
    ],
)
def test_a_bad_order_is_rejected_with_the_reason(venues, extra, reason, words):
    venue = venues.open(asks="100@10.00")
    (report,) = Client(venue).order("A", "buy 100 @ 10.00", extra)
    assert show([report], "150 39 14 151 103") == [f"150=8 39=8 14=0 151=0 103={reason}"]
    assert words in report.text
    assert venue.records.order("A").status is Status.REJECTED


@pytest.mark.parametrize(
    ("extra", "answer"),
    [
        ("11=-", "371=11 373=1"),
        ("21=-", "371=21 373=1"),
        ("55=", "371=55 373=4"),
        ("54=9", "371=54 373=5"),
        ("60=noon", "371=60 373=6"),
    ],
)
def test_a_message_that_no_report_could_describe_gets_a_session_reject(venues, extra, answer):
    client = Client(venues.open(begin_string="FIX.4.2"))
    assert show(client.order("A", "buy 100 @ 10.00", extra), "35 371 373") == [f"35=3 {answer}"]


def test_other_message_types_get_a_business_reject_but_a_reject_gets_nothing(venues):
    client = Client(venues.open())
    assert show(client.send("V", "262=1"), "35 45 372 380") == ["35=j 45=2 372=V 380=3"]
    assert client.send("j", "372=f 380=3") == []


def test_a_duplicate_id_is_rejected_and_the_first_order_stands(venues):
    client = Client(venues.open())
    client.order("A", "buy 100 @ 10.00")
    again = client.order("A", "buy 900 @ 10.01")
    assert show(again, "150 103 39 151") == ["150=8 103=6 39=0 151=100"]
    assert venues.top() == "100@10.00 / -"


def test_a_possible_duplicate_is_acted_on_only_if_it_is_new(venues):
    venue = venues.open()
    client, again = Client(venue), "43=Y 122=20200101-00:00:00"
    assert show(client.order("A", "buy 100 @ 10.00", again), "150") == ["150=0"]
    assert client.order("A", "buy 100 @ 10.00", again) == []
    assert show(client.cancel("B", "A", again), "150") == ["150=4"]
    assert client.cancel("B", "A", again) == []
    assert (len(venue.records.requests()), len(venue.records.orders())) == (4, 1)


def test_a_cancel_reports_what_was_filled(venues):
    client = Client(venues.open(asks="100@10.00"))
    client.order("A", "buy 300 @ 10.00")
    cancelled = client.cancel("B", "A")
    assert show(cancelled, "150 39 11 41 14 151") == ["150=4 39=4 11=B 41=A 14=100 151=0"]
    assert venues.top() == "- / -"


def test_a_change_that_cannot_be_made_says_why(venues):
    client = Client(venues.open(asks="200@10.00"))
    client.order("DONE", "buy 100 @ 10.00")
    client.order("LIVE", "buy 300 @ 10.00")
    answers = [
        *client.cancel("A", "DONE"),
        *client.cancel("B", "NEVER"),
        *client.cancel("DONE", "LIVE"),
        *client.cancel("C", "LIVE", "54=2"),
        *client.replace("D", "LIVE", "buy 100 @ 10.00"),
        *client.replace("E", "LIVE", "buy 300 @ 10.001"),
    ]
    assert show(answers, "35 11 41 434 102 39") == [
        "35=9 11=A 41=DONE 434=1 102=0 39=2",
        "35=9 11=B 41=NEVER 434=1 102=1 39=8",
        "35=9 11=DONE 41=LIVE 434=1 102=6 39=1",
        "35=9 11=C 41=LIVE 434=1 102=2 39=1",
        "35=9 11=D 41=LIVE 434=2 102=0 39=1",
        "35=9 11=E 41=LIVE 434=2 102=2 39=1",
    ]
    assert venues.top() == "200@10.00 / -"


@pytest.mark.parametrize(
    ("changes", "first"),
    [
        (["buy 200 @ 10.00"], "A1"),
        (["buy 400 @ 10.00"], "B"),
        (["buy 300 @ 9.99", "buy 300 @ 10.00"], "B"),
    ],
)
def test_only_a_lower_quantity_keeps_an_orders_place(venues, changes, first):
    venue = venues.open()
    client = Client(venue)
    client.order("A0", "buy 300 @ 10.00")
    client.order("B", "buy 300 @ 10.00")
    for n, change in enumerate(changes):
        replaced = client.replace(f"A{n + 1}", f"A{n}", change)
        assert show(replaced, "150 11 41") == [f"150=5 11=A{n + 1} 41=A{n}"]
    venue.ask(Depth("ABC", asks=levels("100@10.00")))
    assert show(client.news(), "11 32") == [f"11={first} 32=100"]


def test_a_replace_counts_what_is_already_filled_and_may_trade_at_once(venues):
    client = Client(venues.open(asks="100@10.00 900@10.01"))
    client.order("A", "buy 500 @ 10.00")
    assert show(client.replace("B", "A", "buy 300 @ 10.01"), "150 39 38 32 14 151") == [
        "150=5 39=1 38=300 14=100 151=200",
        "150=F 39=2 38=300 32=200 14=300 151=0",
    ]


@pytest.mark.parametrize(
    ("version", "known", "unknown"),
    [
        ("FIX.4.2", "20=3 150=4 39=4 14=100", "20=3 150=8 39=8 14=0 103=5"),
        ("FIX.4.4", "150=I 39=4 14=100", "150=I 39=8 14=0 103=5"),
    ],
)
def test_a_finished_order_is_found_by_every_id_that_named_it(venues, version, known, unknown):
    client = Client(venues.open(asks="100@10.00", begin_string=version))
    client.order("A", "buy 500 @ 10.00")
    client.replace("B", "A", "buy 400 @ 10.00")
    client.cancel("C", "A")
    client.cancel("D", "C")
    answers = [report for name in "ABCDE" for report in client.status(name)]
    assert show(answers, "20 150 39 14 103 32") == [known] * 4 + [unknown]


def test_one_client_cannot_reach_anothers_order(venues):
    venue = venues.open(clients=("BROKER", "OTHER"))
    Client(venue).order("A", "buy 100 @ 10.00")
    assert show(Client(venue, "OTHER").cancel("B", "A"), "35 102") == ["35=9 102=1"]


def test_requests_take_effect_in_order_after_the_latency(venues):
    venue = venues.open(asks="100@10.00", latency_ns=5 * MILLISECOND)
    client = Client(venue)
    assert client.order("A", "buy 100 @ 10.00") + client.news(after_ms=2) == []
    assert client.cancel("B", "A") + client.status("A") + client.news(after_ms=2) == []
    venue.ask(Depth("ABC", asks=levels("100@10.01")))
    assert show(client.news(after_ms=1), "150") == ["150=0"]
    assert show(client.news(after_ms=2), "150") == ["150=4", "150=I"]


def test_a_disconnect_cancels_even_orders_on_their_way_and_the_reports_wait(venues):
    venue = venues.open(latency_ns=5 * MILLISECOND)
    client = Client(venue)
    client.order("A", "buy 100 @ 10.00")
    client.news(after_ms=5)
    client.order("B", "buy 100 @ 10.00")
    client.link.close()
    assert (client.news(after_ms=10), venues.top()) == ([], "- / -")
    client.connect(venue)
    assert show(client.news(), "11 150 43") == [
        "11=B 150=0 43=Y",
        "11=A 150=4 43=Y",
        "11=B 150=4 43=Y",
    ]


def test_without_cancel_on_disconnect_an_order_trades_while_its_owner_is_away(venues):
    venue = venues.open(cancel_on_disconnect=False)
    client = Client(venue)
    client.order("A", "buy 100 @ 10.00")
    client.link.close()
    client.news()
    venue.ask(Depth("ABC", asks=levels("100@9.99")))
    client.connect(venue)
    assert show(client.news(), "150 31 43") == ["150=F 31=10.00 43=Y"]


def test_a_new_sandbox_resets_a_client_that_remembers_and_repeats_no_exec_id(venues):
    client = Client(venues.open(asks="100@10.00"))
    before = client.order("A", "buy 100 @ 10.00")
    client.link.close()
    client.news(after_ms=1)
    client.connect(venues.open(asks="100@10.00"))
    after = client.order("A", "buy 100 @ 10.00")
    assert show(after, "34 150") == ["34=2 150=0", "34=3 150=F"]
    assert len(set(show(before + after, "17"))) == 4


def test_a_writers_restart_keeps_orders_their_priority_halts_and_waiting_requests(venues):
    venue = venues.open(cancel_on_disconnect=False, latency_ns=MILLISECOND)
    client = Client(venue)
    client.order("A", "buy 100 @ 10.00")
    client.order("B", "buy 100 @ 10.00")
    client.replace("A2", "A", "buy 200 @ 10.00")
    client.news(after_ms=1)
    client.order("C", "buy 100 @ 10.00")
    venue.ask(Halt("XYZ"))
    client.news()
    venue.start()
    client.news(after_ms=1)
    venue.ask(Depth("ABC", asks=levels("400@10.00")))
    client.connect(venue)
    assert [fill.cl_ord_id for fill in venue.records.fills()] == ["B", "A2", "C"]
    assert show(client.news()[-1:], "35 55 326") == ["35=f 55=XYZ 326=2"]
    exec_ids = [m.fields["17"] for m in client.received if m.type == "8"]
    assert len(set(exec_ids)) == len(exec_ids) == 7


def test_a_halt_stops_orders_and_trades_but_not_cancels(venues):
    venue = venues.open(asks="100@10.02")
    client = Client(venue)
    client.order("A", "buy 200 @ 10.00")
    client.order("B", "buy 100 @ 10.00")
    venue.ask(Halt("ABC"))
    venue.ask(Depth("ABC", asks=levels("500@10.00")))
    assert (show(client.news(), "35 55 326"), venues.top()) == (["35=f 55=ABC 326=2"], "- / -")
    assert show(client.order("C", "buy 100 @ 10.02"), "150 103") == ["150=8 103=2"]
    assert show(client.replace("A1", "A", "buy 200 @ 10.02"), "35") == ["35=9"]
    assert show(client.replace("A2", "A", "buy 100 @ 10.00"), "150") == ["150=5"]
    assert show(client.cancel("B1", "B"), "150") == ["150=4"]
    venue.ask(Halt("ABC", halted=False))
    assert show(client.news(), "326 11 32") == ["326=3", "11=A2 32=100"]
    assert venues.top() == "- / 400@10.00"


def test_the_records_agree_with_the_wire(venues):
    venue = venues.open(asks="100@10.00")
    client = Client(venue)
    _, report = client.order("A", "buy 300 @ 10.00")
    client.cancel("B", "A")
    order, (fill,) = venue.records.order("B"), venue.records.fills("B")
    assert (order.cl_ord_ids, order.status, order.filled) == (("A", "B"), "cancelled", 100 * ONE)
    assert (fill.exec_id, fill.cl_ord_id) == (report.fields["17"], "A")
    assert (fill.price, fill.liquidity) == (to_price(10), Liquidity.REMOVED)
    assert (venue.records.order("C"), venue.records.fills("C")) == (None, [])


VALUES = st.sampled_from(
    ["-", "", "0", "1", "2", "3", "P", "M", "A", "100", "10.00", "²", "9" * 99]
)
TAGS = st.sampled_from(["11", "18", "38", "40", "41", "44", "54", "55", "59", "60", "111"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from("DFGH"), st.dictionaries(TAGS, VALUES, max_size=2))),
    st.booleans(),
)
def test_whatever_its_fields_hold_every_request_is_answered(requests, dark):
    venue = Venues().open(dark=dark)
    client = Client(venue)
    client.order("A", "buy 500 @ 10.00")
    for n, (kind, fields) in enumerate(requests):
        usual = f"11={n} 41=A 55=ABC 54=1 38=300 40=2 44=10.00 60=20270104-15:00:00"
        assert client.send(kind, " ".join([usual, *map("=".join, fields.items())]))
    assert venue.data.rows(Break) == []


def dictionary_faults(root, message):
    """Fields that are required and absent, or that hold a value which the version lacks."""
    fields = {field.get("name"): field for field in root.find("fields")}
    components = {each.get("name"): each for each in root.findall("components/component")}

    def members(parent, required):
        for child in parent:
            needed = required and child.get("required") == "Y"
            if child.tag == "component":
                yield from members(components[child.get("name")], needed)
            else:
                yield fields[child.get("name")], needed

    kind = root.find(f"messages/message[@msgtype='{message.type}']")
    unlisted = set(message.fields) - {"851"}  # which 4.2 venues borrow from 4.4
    for part in root.find("header"), kind, root.find("trailer"):
        for field, needed in members(part, True):
            tag, allowed = field.get("number"), {value.get("enum") for value in field}
            unlisted.discard(tag)
            if needed and not message.fields.get(tag):
                yield f"{tag} is missing from {message.raw}"
            if allowed and tag in message.fields and message.fields[tag] not in allowed:
                yield f"{tag} has no such value in {message.raw}"
    yield from (f"{tag} does not belong in {message.raw}" for tag in unlisted)


@pytest.mark.skipif(
    not DICTIONARIES.exists() and "CI" not in os.environ, reason="../shared/data is absent"
)
@pytest.mark.parametrize("version", VERSIONS)
def test_every_kind_of_message_satisfies_the_versions_dictionary(venues, version):
    venue = venues.open(asks="100@10.01 100@10.02", begin_string=version)
    client = Client(venue)
    client.order("A", "buy 100 @ 10.00")
    client.replace("B", "A", "buy 200 @ 10.01")
    client.replace("C", "B", "buy 200 @ 10.02")
    client.order("D", "buy 100 @ 10.00", "59=3")
    client.order("E", "buy 100 @ 10.00")
    for extra in "", "11=X 55=NOPE", "11=Y 59=7", "54=-":
        client.order("E", "buy 100 @ 10.00", extra)
    for name, original in "FE", "GE", "GE", "HZ":
        client.cancel(name, original)
    for name in "AEYZ":
        client.status(name)
    venue.ask(Halt("ABC"))
    client.order("I", "buy 100 @ 10.00")
    client.send("V", "262=1")
    root = ElementTree.parse(DICTIONARIES / f"{version.replace('.', '')}.xml").getroot()
    assert {message.type for message in client.received} == set("389fj")
    assert [fault for m in client.received for fault in dictionary_faults(root, m)] == []
