"""The authority on phases, legs and venue trades."""
