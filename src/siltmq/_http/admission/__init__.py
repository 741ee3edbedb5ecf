"""Whether a request is served: its connection, origin, login, rights and rate."""
