"""The router inside its FIX sessions: the core that a writer runs."""

from collections.abc import Mapping

from exchange8.domain.quotes import QuoteBoard
from exchange8.fix.core import FixCore
from exchange8.fix.settings import Credentials, Settings
from exchange8.router.core.reference import Reference
from exchange8.router.core.router import Input, Router


def router_core(
    reference: Reference, board: QuoteBoard, credentials: Mapping[str, Credentials] | None = None
) -> FixCore[Input]:
    settings = [
        Settings(
            begin_string=connection.begin_string,
            sender_comp_id=connection.sender_comp_id,
            target_comp_id=connection.target_comp_id,
            initiator=True,
            heartbeat_s=connection.heartbeat_int,
            reset_on_logon=connection.reset_on_logon,
            credentials=(credentials or {}).get(connection.name),
            max_held=reference.config.limits.fix_held_messages,
        )
        for connection in reference.config.connections
    ]
    return FixCore(settings, lambda sessions: Router(reference, board, sessions))
