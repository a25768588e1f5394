"""Making, publishing and scheduling models."""
