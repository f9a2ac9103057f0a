"""The exchange8 command."""
