class StackError(Exception):
    """The stack cannot do what was asked. The message is written for the operator."""
