"""FIX as the tests write it, `35=0|34=2`, with a codec that shares nothing with the real one."""

import re
from datetime import UTC, datetime

NOON = 1_800_014_400 * 10**9  # 2027-01-15 12:00:00 UTC


def stamp(time_ns):
    seconds, milliseconds = divmod(time_ns // 10**6, 1000)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%d-%H:%M:%S}.{milliseconds:03}"


def framed(text, version="FIX.4.4"):
    body = text.replace("|", "\x01").encode() + b"\x01"
    data = b"8=%b\x019=%d\x01%b" % (version.encode(), len(body), body)
    return b"%b10=%03d\x01" % (data, sum(data) % 256)


def addressed(text, sender, target, time_ns):
    """Add the header fields that the text does not give. `tag=-` leaves one out."""
    kind, *rest = text.split("|")
    given = {field.partition("=")[0] for field in rest}
    header = {"49": sender, "56": target, "52": stamp(time_ns)}
    added = [f"{tag}={value}" for tag, value in header.items() if tag not in given]
    return "|".join([kind, *added, *(field for field in rest if not field.endswith("=-"))])


def spelled(raw, sender, target, version="FIX.4.4"):
    """A whole message but for its frame, CompIDs and SendingTime, which are checked here."""
    text = "|".join(raw.decode().split("\x01")[2:-2])
    assert framed(text, version) == raw
    header = rf"\|52=\d{{8}}-\d\d:\d\d:\d\d\.\d{{3}}\|49={sender}\|56={target}"
    text, found = re.subn(header, "", text)
    assert found == 1
    return text
