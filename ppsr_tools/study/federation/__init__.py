"""Measuring a federation offline: its lists, its checks and its leaks."""
