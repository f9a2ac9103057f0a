"""The writer, and the PostgreSQL and sockets that it runs on."""
