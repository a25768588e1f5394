"""The hub: it orders the ledger, stores uploads, and fuses and trains on the accepted ones."""
