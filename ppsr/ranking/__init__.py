"""From a trained model and one user's history to a ranked list."""
