import pytest

from exchange8.broker.core.rows import Order
from exchange8.fix.timestamps import format_time


def test_an_order_is_acknowledged_and_then_filled_in_parts(either):
    either.send("D", "11=A1")
    assert either.news("35 11 150 39 1 38 44 151 14") == ["8 A1 0 0 A 500 10.00 500 0"]
    xtse, leg = either.firm.xtse, f"{either.received[0].fields['37']}-1"
    xtse.fill(leg, 200, "9.99")
    xtse.fill(leg, 300)
    first, last = "12" if either.old else "FF"
    assert either.news("150 39 32 31 30 14 151 6") == [
        f"{first} 1 200 9.99 XTSE 200 300 9.99",
        f"{last} 2 300 10.00 XTSE 500 0 9.996",
    ]


@pytest.mark.parametrize(
    ("fields", "terms"),
    [
        ("54=5", "sell_short limit day"),
        ("40=1 44=-", "buy market day"),
        ("167=CS 202=0.00 461=ESVUFR", "buy limit day"),
        ("59=1", "buy limit gtc"),
        ("59=2", "buy limit on_open"),
        ("59=3", "buy limit ioc"),
        ("59=6 432=20270115", "buy limit gtd"),
        ("59=7", "buy limit on_close"),
        ("40=B", "buy limit on_close"),
        ("40=5 44=-", "buy market on_close"),
    ],
)
def test_every_kind_of_order_can_be_asked_for(either, fields, terms):
    either.firm.market.quote("XTSE", bid="9.99", ask="10.01")
    either.send("D", f"11=A1 {fields}")
    (order,) = either.firm.rows(Order)
    assert f"{order.terms.side} {order.type} {order.terms.time_in_force}" == terms
    assert either.news()[0] == "8 A1 0 0"


def test_an_order_for_the_close_is_reported_in_each_versions_spelling(either):
    either.send("D", "11=A1 40=B")
    assert either.news("40 59") == ["B 0" if either.old else "2 7"]


def test_tags_choose_the_strategy_or_the_destination(client):
    client.send("D", "11=A1", "11=A2 9001=sweep", "11=A3 100=CHIC")
    ways = [(o.terms.strategy, o.terms.destination) for o in client.firm.rows(Order)]
    assert ways == [("rest", None), ("sweep", None), ("rest", "CHIC")]
    assert len(client.firm.market["CHIC"].news()) == 1


@pytest.mark.parametrize("version", ["FIX.4.2", "FIX.4.4"])
def test_the_home_books_instructions_are_echoed_and_must_be_kept_in_a_replace(open_client, version):
    client = open_client({"home_book": {}}, begin_string=version)
    client.send("D", "11=A1 100=HOME 111=100 18=6")
    assert client.news("150 111 18 59") == ["0 100 6 0"]
    client.send("G", "11=A2 41=A1 38=300 111=100")
    assert client.news("35") == ["9"]
    assert "give MaxFloor (111) and ExecInst (18) as they were" in client.received[-1].text
    client.send("G", "11=A3 41=A1 38=300 111=100 18=6")
    assert client.news("150 38 111 18") == ["E 500 100 6", "5 300 100 6"]
    client.send("D", "11=A4 100=HOME 59=4")
    assert client.news("150 59 14") == ["0 4 0", "4 4 0"]


def test_a_refusal_gives_its_code_its_limit_and_its_value(either):
    either.send("D", "11=A1 38=20000")
    assert either.news("37 150 39 103") == ["NONE 8 8 3"]
    told = "exchange8_insufficient_cash [limit=100000.00] [value=200000.00] "
    assert either.received[0].text.startswith(told)


@pytest.mark.parametrize(
    ("fields", "answer", "told"),
    [
        ("111=100", "8", "only the home book takes"),
        ("110=100", "8", "MinQty (110) is not supported"),
        ("167=OPT", "8", "SecurityType (167) is that of a derivative"),
        ("202=0.50", "8", "StrikePrice (202) is that of a derivative"),
        ("461=OCASPS", "8", "CFICode (461) is that of a derivative"),
        ("18=G", "8", "ExecInst (18) may only be 6"),
        ("40=3", "8", "OrdType (40) must be one of"),
        ("59=5", "8", "TimeInForce (59) must be one of"),
        ("40=1", "8", "Price (44) has no place"),
        ("44=-", "8", "Price (44) must be given"),
        ("38=1e3", "8", "OrderQty (38) must be a number"),
        ("44=10.000000001", "8", "8 decimal places"),
        ("59=6 432=soon", "8", "ExpireDate (432) must be a date"),
        ("15=USD", "8", "exchange8_wrong_currency"),
        ("9001=\x00é", "8", "Strategy (9001) must be given"),
        ("55=');--%s", "8", "is not a configured instrument"),
        ("54=Z", "j", "Side (54) must be one of"),
        ("55=-", "j", "Symbol (55) must be given"),
        ("11=-", "j", "ClOrdID (11) must be given"),
        ("11=\x1b[2J", "j", "ClOrdID (11) must be given"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_never_ignored(either, fields, answer, told):
    either.send("D", f"11=A1 {fields}")
    assert either.news("35") == [answer]
    assert told in either.received[0].text
    assert either.firm.rows(Order) == []


def test_an_order_with_two_quantities_is_rejected_by_the_session(open_client):
    client = open_client(rejects=True)
    fields = [("11", "A1"), ("55", "ABC"), ("54", "1"), ("40", "1"), ("38", "1"), ("38", "9")]
    client.host.tell(lambda session, now_ns, out: session.send("D", fields, now_ns, out))
    client.firm.advance()
    assert client.news("35 371") == ["3 38"]


def test_another_type_of_message_gets_a_business_reject(either):
    either.send("E", "66=L1")
    assert either.news("35 372 380") == ["j E 3"]


def test_a_repeat_is_answered_with_the_status_even_of_a_finished_order(either):
    order = either.resting()
    either.firm.xtse.fill(order.leg(), 500)
    either.firm.restart()
    either.connect()
    either.news()
    either.send("D", "11=A1 44=10.0")
    assert either.news("11 20 150 39 14 32") == ["A1 3 2 2 500" if either.old else "A1 I 2 500"]
    assert len(either.firm.rows(Order)) == 1


def test_a_repeat_in_the_same_batch_makes_one_order(client):
    client.send("D", "11=A1", "11=A1")
    assert client.news() == ["8 A1 0 0", "8 A1 I 0"]


def test_other_terms_under_a_used_id_are_refused_and_the_first_order_stands(either):
    order = either.resting()
    either.send("D", "11=A1 38=600")
    assert either.news("37 150 39 103 38") == [f"{order.id} 8 0 6 500"]


def test_an_order_that_is_resent_long_after_never_trades(client):
    client.disconnect()
    client.send("D", "11=OLD")
    client.firm.advance(seconds=6)
    client.send("D", "11=NEW")
    client.connect()
    assert client.news("11 150 103") == ["OLD 8 8", "NEW 0"]
    client.send("D", "11=OLD")
    assert client.news("11 150 103") == ["OLD 8 8"]


def test_a_possible_resend_is_aged_by_its_transact_time(client):
    made = format_time(client.firm.market.world.now_ns)
    client.resting()
    client.firm.advance(seconds=6)
    for key in "A1", "A2":
        fields = f"97=Y 11={key} 55=ABC 54=1 38=500 40=2 44=10 60={made}".split()
        pairs = [tuple(field.split("=")) for field in fields]
        client.host.tell(lambda session, now_ns, out, p=pairs: session.send("D", p, now_ns, out))
    client.firm.advance()
    assert client.news("11 150 103") == ["A1 I", "A2 8 8"]


def test_a_full_queue_sheds_new_orders_but_not_cancels(client):
    client.resting()
    client.firm.overloaded = True
    client.send("D", "11=A2")
    client.send("F", "11=C1 41=A1")
    assert client.news() == ["8 A2 8 8", "8 C1 6 6"]
    assert client.received[-2].text.startswith("exchange8_overloaded")


def test_an_order_is_replaced_and_then_cancelled_by_its_new_id(either):
    order, xtse = either.resting(), either.firm.xtse
    either.send("G", "11=A2 41=A1 38=400")
    xtse.report(xtse.received[-1].fields["11"], 5, 0, "38=400")
    either.send("F", "11=A3 41=A2")
    xtse.cancelled(xtse.received[-1].fields["11"])
    assert either.news("11 41 150 39 38 151") == [
        "A2 A1 E E 500 500",
        f"A2 A1 5 {5 if either.old else 0} 400 400",
        "A3 A2 6 6 400 400",
        "A3 A2 4 4 400 0",
    ]
    either.send("F", "11=A3 41=A2", "11=A4 41=A2")
    either.send("G", "11=A2 41=A1 38=400")
    assert either.news("35 11 39 102") == ["8 A3 4", "9 A4 4 0", "8 A2 4"]
    assert order.outcome == "cancelled cancelled 0"


def test_a_cancel_that_loses_to_the_last_fill_is_rejected_after_it(either):
    order = either.resting()
    either.send("F", "11=C1 41=A1", "11=C2 41=A1")
    either.firm.xtse.fill(order.leg(), 500)
    assert either.news("35 11 39 102 434") == ["8 C1 6", "9 C2 6 3 1", "8 A1 2", "9 C1 2 0 1"]


def test_a_replace_that_loses_to_the_last_fill_is_rejected(either):
    order = either.resting()
    either.firm.to_router.held = True
    either.send("G", "11=A2 41=A1 38=400")
    either.firm.xtse.fill(order.leg(), 500)
    either.firm.to_router.release()
    assert either.news("35 11 39 102 434") == ["8 A2 E", "8 A1 E", "9 A2 2 0 2", "8 A1 2"]


@pytest.mark.parametrize("fields", ["54=2", "59=1", "40=1 44=-", "100=CHIC", "44=20.00"])
def test_a_replace_that_is_refused_leaves_the_order_as_it_was(either, fields):
    order = either.resting()
    either.send("G", f"11=A2 41=A1 {fields}")
    assert either.news("35 11 41 39 434 102") == ["9 A2 A1 0 2 2"]
    assert order.events == "accepted routed"


def test_changes_made_over_http_are_reported_under_the_clients_own_id(either):
    order, xtse = either.resting(), either.firm.xtse
    order.replace(quantity=400, key="http1")
    xtse.report(xtse.received[-1].fields["11"], 5, 0, "38=400")
    order.cancel(key="http2")
    xtse.cancelled(xtse.received[-1].fields["11"])
    assert either.news("11 41 150 39 378 38") == ["A1 D 0 4 400", "A1 4 4 400"]


def test_a_cancel_that_finds_another_under_way_is_answered_by_it(client):
    client.resting().cancel()
    client.send("F", "11=C1 41=A1")
    client.firm.xtse.cancelled(client.firm.xtse.received[-1].fields["11"])
    assert client.news("11 41 150") == ["C1 A1 6", "C1 A1 4"]


def test_a_correction_and_a_bust_name_the_terms_that_they_replace(either):
    order, xtse = either.resting(), either.firm.xtse
    xtse.fill(order.leg(), 200, extra="17=T1")
    xtse.report(order.leg(), "G", 1, "17=T2 19=T1 32=200 31=9.98")
    xtse.report(order.leg(), "H", 0, "19=T2 32=200 31=9.98 14=0")
    fill, correction, bust = (message.fields for message in either.received[1:4])
    assert (correction["19"], bust["19"]) == (fill["17"], correction["17"])
    kinds = ("0 1", "2 1", "1 1") if either.old else "FGH"
    assert either.news("20 150 32 31 14")[:3] == [
        f"{kinds[0]} 200 10.00 200",
        f"{kinds[1]} 200 9.98 200",
        f"{kinds[2]} 200 9.98 0",
    ]


def test_the_routers_rejection_follows_the_acknowledgement(either):
    either.firm.to_router.held = True
    either.send("D", "11=A1")
    either.firm.advance(seconds=6)
    either.firm.to_router.release()
    assert either.news("150 39 103") == ["0 0", "8 8 8"]


def test_the_close_expires_a_day_order_and_pauses_a_good_till_one(open_client):
    client = open_client({"market": {"hours": "calendar"}})
    day, good_till = client.resting("DAY"), client.resting("GTC", "59=1")
    client.firm.advance(seconds=6 * 3600)
    for order in day, good_till:
        client.firm.xtse.cancelled(order.leg())
    assert sorted(client.news("11 150 39")) == ["DAY C C", "GTC 3 3"]
    client.firm.advance(seconds=18 * 3600)
    assert client.news("11 150 39 378") == ["GTC D 0 1"]


def test_a_status_request_is_answered_for_known_and_unknown_orders(either):
    either.resting()
    either.send("H", "11=A1 790=Q1", "11=A9")
    told = ["A1 3 0 0", "A9 3 8 8 5"] if either.old else ["A1 I 0 Q1", "A9 I 8 5"]
    assert either.news("11 20 150 39 103 790") == told


def test_a_client_neither_sees_nor_touches_anothers_account(client):
    order, other = client.resting(), client.other
    other.send("D", "11=A1 1=A")
    other.send("F", f"11=C1 41=A1 37={order.id}", "11=C2 41=A1 1=A")
    other.send("H", "11=A1 1=A", "11=A1")
    assert other.news("35 37 39") == ["8 NONE 8", "9 NONE 8", "9 NONE 8", "8 NONE 8", "8 NONE 8"]
    assert order.events == "accepted routed"


def test_the_policy_can_forbid_what_the_configuration_allows(client):
    client.firm.forbidden = ("D",)
    client.firm.restart()
    client.connect()
    client.send("D", "11=A1")
    assert client.received[0].text.startswith("exchange8_forbidden")


def test_a_client_with_several_accounts_must_say_which_where_it_matters(open_client):
    client = open_client(accounts=["A", "B"])
    client.resting("X", "1=A")
    second, _ = client.resting("X", "1=B"), client.resting("Y", "1=B")
    client.send("D", "11=Z")
    client.send("F", "11=C1 41=X", f"11=C2 41=X 37={second.id}", "11=C3 41=Y")
    assert client.news("35 11 39 1") == ["8 Z 8", "9 C1 8", "8 C2 6 B", "8 C3 6 B"]


def test_an_order_placed_elsewhere_can_be_asked_about_but_not_changed(client):
    client.firm.resting("buy 100 ABC @ 10.00", key="WEB")
    client.send("H", "11=WEB")
    client.send("F", "11=C1 41=WEB")
    assert client.news("35 39") == ["8 0", "9 0"]


def test_the_status_of_an_order_placed_elsewhere_says_that_no_reports_will_follow(either):
    either.firm.resting("buy 500 ABC @ 10.00", key="WEB")
    either.resting("OWN")
    either.send("H", "11=WEB", "11=OWN")
    elsewhere, own = either.news("58")
    assert ("not placed on this session" in elsewhere, own) == (True, "")


@pytest.mark.parametrize("kind", "FG")
def test_a_change_that_describes_another_order_touches_neither(either, kind):
    first, second = either.resting(), either.resting("A2")
    either.send(kind, "11=C1 41=A1 55=MNO", f"11=C2 41=A1 37={second.id}")
    assert either.news("35 11 39") == ["9 C1 0", "9 C2 0"]
    assert first.events == second.events == "accepted routed"
    either.send("F", "11=C3 41=A1 37=NONE")
    assert either.news("11 39") == ["C3 6"]


def test_a_report_that_the_client_refuses_opens_one_break(client):
    client.send("j", "372=8 380=0 55=- 54=- 60=-", "372=8 380=0 55=- 54=- 60=-")
    assert (client.firm.breaks, client.news()) == (["client_reject"], [])
