"""Scenarios, which are named places in an app with their rules, and experiments on them."""
