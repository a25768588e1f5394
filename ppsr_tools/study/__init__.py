"""Studies of quality and leakage, by someone who holds both parties' files."""
