import hashlib

import numpy as np
import pytest

from ppsr.exchange.paillier import PrivateKey, PublicKey, generate_key
from ppsr.exchange.terms import ExchangeError


def test_the_default_key_has_2048_bits(key):
    assert key.public.bits == 2048
    assert key.public.ciphertext_size == 512


@pytest.mark.parametrize("bits", [1024, 2047, 2050, 8192])
def test_no_key_of_an_unsupported_size_is_made(bits):
    with pytest.raises(ExchangeError):
        generate_key(bits)


@pytest.mark.parametrize("plaintext", [0, 1, np.int8(15), np.uint64(2**63), 2**2046])
def test_plain_phe_decrypts_both_kinds_of_encryption(key, phe_key, plaintext):
    assert phe_key.raw_decrypt(int(key.encrypt_all([plaintext])[0])) == int(plaintext)
    assert phe_key.raw_decrypt(int(key.public.encrypt(plaintext))) == int(plaintext)


def test_a_ciphertext_from_plain_phe_decrypts(key, phe_key):
    assert key.decrypt(phe_key.public_key.raw_encrypt(42)) == 42


def test_a_float_is_not_silently_truncated(key):
    with pytest.raises(TypeError):
        key.encrypt_all([1.5])


def test_keys_survive_storage(key):
    restored = PrivateKey.from_bytes(key.to_bytes())

    assert restored.public == key.public == PublicKey.from_bytes(key.public.to_bytes())
    assert key.decrypt(restored.encrypt_all([7])[0]) == 7


def test_the_fingerprint_is_the_hash_of_the_modulus_however_it_was_padded(key, primes):
    modulus = (primes[0] * primes[1]).to_bytes(256)

    assert key.public.fingerprint == hashlib.sha256(modulus).hexdigest()
    assert PublicKey.from_bytes(b"\0" + modulus).fingerprint == key.public.fingerprint


def test_the_private_key_does_not_print(key, primes):
    printed = f"{key} {key!r} {vars(key)}"

    for prime in primes:
        assert str(prime)[:12] not in printed
        assert f"{prime:x}"[:12] not in printed


@pytest.mark.parametrize(
    "modulus",
    [b"", b"\x7f" + b"\xff" * 255, b"\0" + b"\xff" * 255, b"\xfe" * 256, b"\x01" * 513],
    ids=["empty", "2047 bits", "short but padded", "even", "4097 bits"],
)
def test_a_bad_public_key_is_refused(modulus):
    with pytest.raises(ExchangeError):
        PublicKey.from_bytes(modulus)


@pytest.mark.parametrize("position", [0, 127, 200, 300, 511])
def test_a_private_key_with_a_flipped_bit_is_refused(key, position):
    encoded = bytearray(key.to_bytes())
    encoded[position] ^= 2

    with pytest.raises(ExchangeError, match="damaged"):
        PrivateKey.from_bytes(bytes(encoded))


def test_a_private_key_of_the_wrong_shape_is_refused(key):
    encoded = key.to_bytes()

    for bad in [b"", encoded[:-1], encoded[:256], encoded[:256] * 2, bytes(512), encoded * 3]:
        with pytest.raises(ExchangeError):
            PrivateKey.from_bytes(bad)


def test_ciphertexts_travel_as_fixed_width_big_endian_numbers(key):
    ciphertext = key.public.encrypt(3)

    encoded = key.public.encode_ciphertexts([1, ciphertext])

    assert encoded == (1).to_bytes(512) + int(ciphertext).to_bytes(512)
    assert key.public.decode_ciphertexts(encoded, 2) == [1, ciphertext]


@pytest.mark.parametrize("length", [0, 512, 1023, 1025, 1536])
def test_the_wrong_number_of_ciphertexts_is_refused(key, length):
    with pytest.raises(ExchangeError, match="Expected 2 ciphertexts"):
        key.public.decode_ciphertexts(b"\x01" * length, 2)


def test_numbers_that_no_encryption_gives_are_refused(key, primes):
    n = int(key.public.modulus)

    for bad in [0, n, 5 * n, primes[0], n * n, n * n + 1, 2**4096 - 1]:
        encoded = key.public.encode_ciphertexts([key.public.encrypt(1), bad, key.public.encrypt(2)])
        with pytest.raises(ExchangeError, match="out of range"):
            key.public.decode_ciphertexts(encoded, 3)
