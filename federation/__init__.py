"""Several recommenders pool group statistics through a hub. What both sides share is here."""
