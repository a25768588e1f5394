"""The provider's half of the exchange: `panels` and `intake` accept a step, `protocol` does it."""
