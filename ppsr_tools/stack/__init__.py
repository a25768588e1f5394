"""The local stack: every party on one machine, with real PostgreSQL and Redis.

`commands` calls `control`, which starts the `supervisor` as a process of its own. That starts the
`services`, has the parties migrated and paired by `provisioning`, and starts each `application`.
"""


class StackError(Exception):
    """The stack cannot do what was asked. The message is written for the operator."""
