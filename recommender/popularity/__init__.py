"""Everyone's votes, counted once in the database for all processes to read."""
