"""Measuring lists and clusters against baselines, and reporting the result."""
