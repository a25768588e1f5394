"""The recommender's half of the exchange. `protocol` reads from the first step to the last."""
