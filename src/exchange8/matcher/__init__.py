"""The authority on priority and executions in a book."""
