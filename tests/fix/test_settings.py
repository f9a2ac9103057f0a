import pytest

from exchange8.domain.config import Connection, Limits
from exchange8.domain.errors import InputError
from exchange8.domain.schedules import Schedule
from exchange8.fix.dictionary import Dictionary
from exchange8.fix.settings import Credentials, initiator_settings
from tests.fix.peers import LOGON, Scripted
from tests.fix.venue_dictionary import XML

ADDRESS = {"mic": "XTSE", "host": "127.0.0.1", "port": 1, "tls": False}


def settings(credentials=None, parsed=None, begin_string="FIX.4.4", **keys):
    names = {"sender_comp_id": "BROKER", "target_comp_id": "VENUE"}
    connection = Connection(begin_string=begin_string, **ADDRESS, **names, **keys)
    return initiator_settings(connection, Limits(), credentials, parsed)


def dialled(settings):
    us = Scripted()
    us.settings = settings
    us.start()
    return us


def test_sub_ids_go_on_every_message_and_logon_tags_on_the_logon_with_header_tags_first():
    keys = {"sender_sub_id": "ANA", "target_sub_id": "EQ", "logon_tags": {9001: "Y", 142: "CA"}}
    us = dialled(settings(Credentials("", "secret"), **keys))
    assert us.log_on() == [f"35=A|34=1|50=ANA|57=EQ|142=CA|{LOGON}|9001=Y|554=secret"]
    assert us.send("35=D|11=A") == ["35=D|34=2|50=ANA|57=EQ|11=A"]


def test_a_username_needs_no_password():
    assert dialled(settings(username="desk")).connect() == [f"35=A|34=1|{LOGON}|553=desk"]


def test_the_schedule_and_the_dictionary_reach_the_session():
    schedule, parsed = Schedule(start="08:00", end="17:00", zone="UTC"), Dictionary.parse(XML)
    made = settings(None, parsed, dictionary="venue.xml", strict=True, schedule=schedule)
    assert (made.schedule, made.dictionary, made.strict) == (schedule, parsed, True)


@pytest.mark.parametrize(
    ("tag", "why"),
    [(34, "the session writes it"), (554, "creds_secret_ref"), (50, "sender_sub_id")],
)
def test_logon_tags_cannot_repeat_a_field_or_hold_a_password(tag, why):
    with pytest.raises(InputError, match=f"BROKER:VENUE: logon_tags cannot set {tag}: .*{why}"):
        settings(sender_sub_id="ANA", logon_tags={tag: "x"})


def test_a_dictionary_for_another_version_is_refused():
    with pytest.raises(InputError, match=r"it is for FIX\.4\.4, and the session is FIX\.4\.2"):
        settings(None, Dictionary.parse(XML), "FIX.4.2")
