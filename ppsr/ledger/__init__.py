"""The federation's ledger: a signed Merkle log, and the rules that every replica replays."""
