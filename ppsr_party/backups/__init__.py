"""`ppsr backup` and `ppsr restore`: one party's whole database, in one file."""
