"""The local stack: every party on one machine, with real PostgreSQL and Redis."""
