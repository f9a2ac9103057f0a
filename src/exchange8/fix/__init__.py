"""FIX 4.2 and 4.4 without sockets: bytes in, events out."""
