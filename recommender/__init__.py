"""The recommender: a service's catalogue, feedback, models, lists and half of the exchange."""
