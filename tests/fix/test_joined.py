"""Two instances, each under its own writer."""

from random import Random

import pytest

from exchange8.domain.units import MILLISECOND
from tests.fix.peers import AGAIN, LOGON, Pair, Side, logged_on, settings_for

RESET = f"{LOGON}|141=Y"


@pytest.mark.parametrize("version", ["FIX.4.2", "FIX.4.4"])
def test_two_instances_log_on_heartbeat_and_log_out(version):
    pair = Pair({"begin_string": version}, {"begin_string": version})
    assert pair.connect() == ([f"35=A|34=1|{LOGON}"], [f"35=A|34=1|{LOGON}"])
    heartbeats = [f"35=0|34={seq}" for seq in range(2, 12)]
    assert pair.wait(300) == (heartbeats, heartbeats)
    assert pair.broker.log_out("done") == ["35=5|34=12|58=done"]
    assert pair.venue.wait() == ["35=5|34=12", "close"]
    assert pair.broker.numbers == pair.venue.numbers == {"out": 13, "in": 13}


def test_an_initiator_that_resets_takes_the_acceptor_with_it():
    pair = Pair({"reset_on_logon": True})
    for _ in range(2):
        assert pair.connect() == ([f"35=A|34=1|{RESET}"], [f"35=A|34=1|{RESET}"])
        pair.broker.send("35=D|11=A")
        pair.drop()
        assert pair.venue.heard() == ["reset", "LoggedOn", "D:A", "Dropped"]


def with_a_new_venue(**terms):
    pair = Pair()
    pair.connect()
    pair.broker.send("35=D|11=A")
    pair.drop()
    pair.broker.heard()
    pair.venue = Side(pair.world, settings_for(False, **terms))
    return pair


def test_an_acceptor_that_has_forgotten_its_numbers_resets_the_initiator_if_it_is_told_to():
    pair = with_a_new_venue(reset_if_new=True)
    assert pair.connect() == ([f"35=A|34=3|{LOGON}", f"35=A|34=1|{RESET}"], [f"35=A|34=1|{RESET}"])
    assert pair.broker.heard() == pair.venue.heard() == ["reset", "LoggedOn"]
    pair.drop()
    assert pair.connect() == ([f"35=A|34=2|{LOGON}"], [f"35=A|34=2|{LOGON}"])


def test_otherwise_the_initiator_refuses_it_and_resends_nothing():
    pair = with_a_new_venue()
    why = "MsgSeqNum too low, expecting 2 but received 1"
    assert pair.connect()[0] == [f"35=A|34=3|{LOGON}", f"35=5|34=4|58={why}", "close"]


def test_reports_made_while_the_client_was_away_come_when_it_returns():
    pair = Pair()
    pair.connect()
    pair.drop()
    pair.venue.send("35=8|11=A")
    assert pair.connect() == (
        [f"35=A|34=2|{LOGON}", "35=2|34=3|7=2|16=0"],
        [f"35=A|34=3|{LOGON}", f"35=8|34=2|{AGAIN}|11=A", f"35=4|34=3|{AGAIN}|36=4|123=Y"],
    )
    assert pair.broker.heard()[2:] == ["LoggedOn", "8:A", "Ready"]


def roughen(end, random):
    """Its bytes arrive in pieces, and now and then one is changed."""
    receive = end.receive

    def in_pieces(data):
        cut = random.randrange(len(data))
        spoiled = random.random() < 0.01
        receive(data[:cut])
        receive(b"~" + data[cut + 1 :] if spoiled else data[cut:])

    end.receive = in_pieces


@pytest.mark.parametrize("seed", range(25))
def test_every_message_arrives_once_and_in_order_through_drops_restarts_and_failures(seed):
    random, pair = Random(seed), Pair()
    sides = pair.broker, pair.venue
    sent = {side: [] for side in sides}

    def reconnect():
        if not (pair.broker.ends or pair.venue.ends):
            pair.connect(random.choice([0, 1, 5]) * MILLISECOND)
            return True
        return False

    for _ in range(120):
        side, chance = random.choice(sides), random.random()
        if chance < 0.6:
            for _ in range(random.randint(1, 4)):
                name, poison = len(sent[side]), random.random() < 0.03
                side.ask(f"35=F|11={name}|58={'POISON' if poison else 'ok'}")
                sent[side].append(f"set aside F:{name}" if poison else f"F:{name}")
        elif chance < 0.65:
            side.start()
        elif chance < 0.7:
            side.close_all()
        elif chance < 0.72:
            side.log_out("a break")
        elif reconnect():
            roughen(pair.link, random)
            roughen(pair.link.peer, random)
        pair.wait(random.choice([0, 0, 0.001, 0.004, 0.02, 0.02, 3]))

    for end in (end for side in sides for end in side.ends.values()):
        vars(end).pop("receive", None)
    for _ in range(3):
        reconnect()
        pair.wait(80)
    for side, other in zip(sides, reversed(sides), strict=True):
        assert [t for t in other.all_heard() if t.startswith(("F:", "set aside"))] == sent[side]
        assert side.takes_orders
        assert side.breaks == []


FIELDS = ["43=Y", AGAIN, "123=Y", "141=Y", "112=X", LOGON, "49=X", "52=-", "58=\0", "95=1|96=|"]


@pytest.mark.parametrize("seed", range(10))
def test_no_run_of_messages_makes_the_session_fail_or_deliver_a_number_twice(seed):
    random, us = Random(seed), logged_on(initiator=seed % 2 == 0, max_held=6)

    def message():
        row = us.row
        seq, other = (max(row.next_in + random.randint(-1, 4), 0) for _ in range(2))
        extra = [*random.sample(FIELDS, random.choice([0, 0, 1, 2])), f"36={other}|7={other}|16=0"]
        kind = random.choice("012344DDDD5A")
        return "|".join([f"35={kind}|34={seq}|11={seq}", *extra])

    for _ in range(150):
        if not us.ends:
            us.log_on(us.row.next_in + random.randint(0, 2))
        us.receive(*(message() for _ in range(random.randint(1, 3))))
        us.wait(random.choice([0, 0, 0, 4]))
    assert us.breaks == []
    for run in " ".join(us.all_heard()).split("reset"):
        numbers = [int(text[2:]) for text in run.split() if text.startswith("D:")]
        assert numbers == sorted(set(numbers))
    assert any(text.startswith("D:") for text in us.all_heard())
