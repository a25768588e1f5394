class Violation(Exception):
    """A signature, a proof or one of the ledger's rules does not hold. The message says which."""
