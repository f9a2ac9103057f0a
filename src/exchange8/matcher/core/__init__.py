"""The matcher's rules, as plain synchronous Python."""
