"""The provider's half of the exchange: `views` and `intake` accept a step, `protocol` does it."""
