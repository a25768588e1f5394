"""A party's data as records: one set of field names and rules for the API and for files."""
