"""The HTTP client that the command line uses."""
