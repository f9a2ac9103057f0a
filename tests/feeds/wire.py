"""What a publisher sends, spelt out apart from the product's own encoders."""

from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

from exchange8.feeds.packets import Packet

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
cuts = st.lists(st.integers(0, 600), max_size=12)


def payload(fields):
    """Business fields, written with spaces between them."""
    return b"\x01\x1e50=1\x1c\x1e" + fields.replace(" ", "\x1e").encode("latin-1") + b"\x1d"


def frame(sequence, body, *, resent=0, part=0, kind=" "):
    number = " " * 9 if sequence is None else f"{sequence:09}"
    return f"\x02{22 + len(body):04}{number}CB1{resent}{part}{kind} Q ".encode() + body + b"\x03"


def quote_fields(symbol="ABC", ask="10.01"):
    return f"6=Quote 5=Quote 55={symbol} 196=10.00 64=500 196.1={ask} 64.1=300"


def quote(sequence, symbol="ABC", ask="10.01", **header):
    return frame(sequence, payload(quote_fields(symbol, ask)), **header)


def split(data, at):
    return [data[start:end] for start, end in pairwise([0, *sorted(at), None])]


def messages(reader, *chunks, datagram=False):
    found = []
    for chunk in chunks:
        for item in reader.read(chunk, datagram):
            found += reader.decode(item) if isinstance(item, Packet) else [item]
    return found
