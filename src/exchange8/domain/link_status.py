"""What is known of the socket under a FIX session."""

from datetime import datetime

from msgspec import Struct


class Tls(Struct, frozen=True):
    """What a handshake agreed. Whatever could not be read from it is None, and never a guess."""

    version: str
    cipher: str
    group: str | None  # of the key exchange
    peer_key: str | None  # the algorithm of the key in the peer's certificate
    peer_expires_at: datetime | None


class LinkStatus(Struct, frozen=True):
    address: str | None = None  # host:port, while connected
    backup: bool = False  # the address is one of `backup_hosts`
    tls: Tls | None = None  # with an address, None is plain TCP
    dial_error: str = ""  # why the last dial failed, until one succeeds

    @property
    def security(self) -> str:
        """In a few words, for a table or a log."""
        if self.tls is None:
            return "plain TCP" if self.address else ""
        group, key = self.tls.group or "group not known", self.tls.peer_key or "key not known"
        return f"{self.tls.version}, {group}, {key}"
