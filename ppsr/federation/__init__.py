"""Pooled group statistics, after the MuKG paper. docs/federation-quality.md has the methods."""
