"""The console's views of a ledger, which are the same for the hub and for a member."""
