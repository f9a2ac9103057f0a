"""The terms of one session."""

from msgspec import Struct

from exchange8.domain.config import Connection, Limits
from exchange8.domain.units import SECOND


class Credentials:
    """What a Logon carries to prove who we are. It has no repr, so that no log can show it."""

    __slots__ = ("password", "username")

    def __init__(self, username: str, password: str) -> None:
        self.username = username
        self.password = password


class Settings(Struct, frozen=True, kw_only=True):
    begin_string: str
    sender_comp_id: str
    target_comp_id: str
    initiator: bool
    heartbeat_s: int = 30  # an acceptor takes the initiator's
    reset_on_logon: bool = False
    # For an acceptor that forgets its numbers when it stops: reset a peer that remembers them.
    reset_if_new: bool = False
    credentials: Credentials | None = None
    max_held: int = 10_000
    clock_tolerance_ns: int = 120 * SECOND
    logon_timeout_ns: int = 10 * SECOND
    logout_timeout_ns: int = 2 * SECOND
    gap_timeout_ns: int = 10 * SECOND

    @property
    def name(self) -> str:
        return f"{self.sender_comp_id}:{self.target_comp_id}"


def initiator_settings(
    connection: Connection, limits: Limits, credentials: Credentials | None = None
) -> Settings:
    return Settings(
        begin_string=connection.begin_string,
        sender_comp_id=connection.sender_comp_id,
        target_comp_id=connection.target_comp_id,
        initiator=True,
        heartbeat_s=connection.heartbeat_int,
        reset_on_logon=connection.reset_on_logon,
        credentials=credentials,
        max_held=limits.fix_held_messages,
    )
