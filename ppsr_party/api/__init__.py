"""What every party's HTTP API shares: keys, limits, problem documents and the record routes."""
