"""The tables of the groups that people are hidden in."""
