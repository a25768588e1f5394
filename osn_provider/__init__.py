"""The provider: a social network's data, its consent, its keys and its half of the exchange."""
