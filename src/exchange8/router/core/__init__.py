"""The router's rules, as plain synchronous Python."""
