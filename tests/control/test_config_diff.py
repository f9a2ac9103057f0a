from exchange8.control.config_diff import describe_changes
from tests.control.sample_config import SAMPLE, charge, connection, sample


def test_a_first_configuration_lists_its_entries_and_what_is_not_a_default():
    assert describe_changes(None, sample(market={"rules": "us"})) == [
        "environment: (none) -> test",
        "broker: (none) -> 001",
        "market.rules: canada -> us",
        "strategies.sweep: (none) -> 011000100",
        "add instrument ABC",
        "add venue XTSE",
        "add venue MATN",
        "add connection BROKER:XTSE",
        "add token T",
        "add token M",
        "add option lit 0001",
        "add option dark 01",
    ]


def test_each_changed_value_gets_a_line():
    after = sample(
        routing={"ack_timeout_ms": 500},
        strategies={},
        venues=[{"mic": "XTSE", "enforces_protection": True}, {"mic": "OMGA"}],
        connections=[connection("XTSE", port=9111, marker_tags={"short": 7000})],
        options=[SAMPLE["options"][0] | {"tokens": ["M", "T"]}, SAMPLE["options"][1]],
        charges=[charge(take="0.00000050")],
    )
    assert describe_changes(sample(charges=[charge()]), after) == [
        "routing.ack_timeout_ms: 1000 -> 500",
        "strategies.sweep: 011000100 -> (none)",
        "remove venue MATN",
        "venue XTSE: enforces_protection false -> true",
        "add venue OMGA",
        "connection BROKER:XTSE: port 9101 -> 9111",
        "connection BROKER:XTSE: marker_tags.short (none) -> 7000",
        "option lit 0001: tokens [T] -> [M, T]",
        "charge XTSE for XTSX from 0.00: take 0.0015 -> 0.00000050",
    ]


def test_moving_entries_or_respelling_numbers_changes_nothing():
    before = sample(charges=[charge(price_low="1")])
    after = sample(charges=[charge(price_low="1.00", take="15e-4")], venues=SAMPLE["venues"][::-1])
    assert describe_changes(before, after) == []
