"""Quotes from the wire, and tables from users' files."""
