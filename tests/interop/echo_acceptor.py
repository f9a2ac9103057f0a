"""Our session layer as the acceptor that QuickFIX's acceptance scripts expect.

It listens on 127.0.0.1 as ISLD, and prints its port once it does. Port 0 picks a free one.
"""

import argparse
import asyncio
import time
from contextlib import suppress
from pathlib import Path

from exchange8.domain.config import Limits
from exchange8.domain.errors import InputError
from exchange8.fix import tags
from exchange8.fix.core import FixCore
from exchange8.fix.dictionary import Dictionary
from exchange8.fix.events import Delivered, LoggedOn
from exchange8.fix.message_types import BUSINESS_REJECT, NEW_ORDER, REJECT
from exchange8.fix.rejects import unsupported_fields
from exchange8.fix.settings import Settings
from exchange8.runtime.links import SocketLinks
from exchange8.runtime.memory_store import MemoryPartition, MemoryStore
from exchange8.runtime.service import WriterService
from exchange8.runtime.tables import FIX_TABLES, Schema
from exchange8.runtime.writer import Writer

CLIENTS = {"FIX.4.2": "TW42", "FIX.4.4": "TW44"}
SECURITY_DEFINITION = "d"


class Echo:
    """Sends back each order and security definition, and takes no other application message."""

    def __init__(self, sessions):
        (self._name,) = sessions
        self._sessions = sessions
        self._orders_seen = set()

    def apply(self, item, now_ns, out):
        if isinstance(item, LoggedOn):
            self._orders_seen.clear()
        elif isinstance(item, Delivered) and item.message.type != REJECT:
            self._answer(self._sessions[self._name], item.message, now_ns, out)

    def _answer(self, session, message, now_ns, out):
        if message.type not in (NEW_ORDER, SECURITY_DEFINITION):
            session.send(BUSINESS_REJECT, unsupported_fields(message), now_ns, out)
            return
        if message.type == NEW_ORDER:
            order = message.fields[tags.CL_ORD_ID]
            if message.flag(tags.POSS_RESEND) and order in self._orders_seen:
                return
            self._orders_seen.add(order)
        dictionary = session.settings.dictionary
        dropped = _tags_of(dictionary.header) | _tags_of(dictionary.trailer)
        kept = [f for f in message.pairs() if f[0] == tags.POSS_RESEND or f[0] not in dropped]
        session.send(message.type, kept, now_ns, out)

    def may_resend(self, session, message, sent_ns, now_ns):
        return True

    def missing(self, item):
        return ()

    def restore(self, rows): ...

    def set_aside(self, item, why, now_ns, out): ...

    def tick(self, now_ns, out): ...

    def evict(self): ...


def _tags_of(layout):
    return set(layout.places).union(*map(_tags_of, layout.groups.values()))


async def serve(port, settings):
    links = SocketLinks(Limits())
    store = MemoryStore(MemoryPartition(Schema("echo", FIX_TABLES)), time.time_ns)
    writer = Writer(lambda: FixCore([settings], Echo), store, links, time.time_ns)
    service = WriterService(writer, time.time_ns)
    writing = asyncio.create_task(service.run())
    await service.running.wait()
    async with await links.listen(service, "127.0.0.1", port) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await writing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("begin_string", choices=CLIENTS)
    parser.add_argument("dictionary", type=Path)
    arguments = parser.parse_args()
    try:
        dictionary = Dictionary.parse(arguments.dictionary.read_bytes())
    except (OSError, InputError) as error:
        parser.error(f"{arguments.dictionary}: {error}")
    settings = Settings(
        begin_string=arguments.begin_string,
        sender_comp_id="ISLD",
        target_comp_id=CLIENTS[arguments.begin_string],
        initiator=False,
        reset_on_logon=True,
        dictionary=dictionary,
        strict=True,
    )
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(arguments.port, settings))


if __name__ == "__main__":
    main()
