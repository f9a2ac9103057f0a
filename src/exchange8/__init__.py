"""A smart order router for fragmented equity markets."""
