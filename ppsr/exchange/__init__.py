"""The encrypted exchange. `provider_side` and `recommender_side` hold its steps."""
