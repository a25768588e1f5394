"""`ppsr demo`: the whole product on invented data, in a home of its own."""
