"""A small valid configuration, for tests to spoil in one way at a time."""

import msgspec

from exchange8.domain.config import Config


def connection(mic, **changes):
    return {
        "mic": mic,
        "host": "127.0.0.1",
        "port": 9101,
        "begin_string": "FIX.4.4",
        "sender_comp_id": "BROKER",
        "target_comp_id": mic,
        "tls": False,
    } | changes


def charge(**changes):
    return {"mic": "XTSE", "market": "XTSX", "take": "0.0015", "make": "-0.0011"} | changes


LISTING = {"symbol": "ABC", "listing": "XTSX", "currency": "CAD", "previous_close": "10"}
SAMPLE = {
    "environment": "test",
    "broker": "001",
    "strategies": {"sweep": "011000100"},
    "instruments": [LISTING],
    "venues": [{"mic": "XTSE"}, {"mic": "MATN", "protected": False}],
    "connections": [connection("XTSE")],
    "tokens": [{"token": "T", "mic": "XTSE"}, {"token": "M", "mic": "MATN"}],
    "options": [
        {"type": "lit", "code": "0001", "tokens": ["T"]},
        {"type": "dark", "code": "01", "tokens": ["M"]},
    ],
}


def sample(**replaced):
    return msgspec.convert(SAMPLE | replaced, Config)


def sample_plus(**added):
    """The sample with more entries at the end of its tables."""
    return sample(**{table: SAMPLE.get(table, []) + rows for table, rows in added.items()})
