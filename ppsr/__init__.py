"""Arithmetic and cryptography on arrays and dataclasses: no Django, Celery or HTTP."""
