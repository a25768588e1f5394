"""The provider's console. The private key and the ciphertexts have no page."""

from osn_provider.admin import data, exchanges, links, partners  # noqa: F401
