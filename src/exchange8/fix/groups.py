"""Reading a repeating group, with no need of a dictionary."""

from collections.abc import Container

from exchange8.domain.errors import InputError
from exchange8.fix.message import Message


def read_group(message: Message, count_tag: str, wanted: Container[str]) -> list[dict[str, str]]:
    """The `wanted` fields of each entry of the group that `count_tag` counts; none if it is absent.

    The tag after the count is the one that begins each entry. Venues add tags of their own, so no
    other tag ends the group until a wanted one repeats within an entry: ask only for tags that
    the message does not also have after the group.
    """
    if count_tag not in message.fields:
        return []
    if (count := message.number(count_tag)) is None:
        raise InputError(f"tag {count_tag} is not a count of entries")
    if not count:
        return []
    pairs = message.pairs()
    rest = pairs[[tag for tag, _ in pairs].index(count_tag) + 1 : -1]
    entries: list[dict[str, str]] = []
    for tag, value in rest:
        if tag == rest[0][0]:
            entries.append({})
        if tag in entries[-1]:
            break
        if tag in wanted:
            entries[-1][tag] = value
    if len(entries) != count:
        raise InputError(f"tag {count_tag} promises {count} entries, and {len(entries)} follow it")
    return entries
