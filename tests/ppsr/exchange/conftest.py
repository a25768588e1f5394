import pytest
from phe import PaillierPrivateKey, PaillierPublicKey

from ppsr.exchange.paillier import generate_key


@pytest.fixture(scope="session")
def key():
    return generate_key()


@pytest.fixture(scope="session")
def primes(key):
    encoded = key.to_bytes()
    return int.from_bytes(encoded[:128]), int.from_bytes(encoded[256:384])


@pytest.fixture(scope="session")
def phe_key(primes):
    """The same key in plain `phe`, to check our ciphertexts with none of our own code."""
    p, q = primes
    return PaillierPrivateKey(PaillierPublicKey(p * q), p, q)
