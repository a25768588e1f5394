"""What each party could learn from the exchange, worked out offline with both parties' data."""
