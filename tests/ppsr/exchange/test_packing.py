import numpy as np
import pytest

from ppsr.exchange.packing import ciphertexts_needed, pack_ciphertexts, pack_plaintexts, unpack
from ppsr.exchange.terms import ExchangeError


@pytest.mark.parametrize(("slots", "needed"), [(1, 1), (127, 1), (128, 2), (1024, 9)])
def test_a_2048_bit_key_holds_127_slots(key, slots, needed):
    assert ciphertexts_needed(key.public, slots) == needed


def test_the_first_slot_takes_the_lowest_bits(key):
    assert pack_plaintexts(key.public, np.array([1, 2, 3, 4, 5])) == [0x0005_0004_0003_0002_0001]


@pytest.mark.parametrize("values", [[65535] * 128, [0, 65535] * 127, list(range(130))])
def test_packing_under_encryption_matches_packing_in_the_clear(key, values):
    packed = pack_ciphertexts(key.public, key.encrypt_all(values))
    plaintexts = [key.decrypt(ciphertext) for ciphertext in packed]

    assert plaintexts == pack_plaintexts(key.public, values)
    assert unpack(key.public, plaintexts, len(values)) == values


@pytest.mark.parametrize("value", [-1, 65536])
def test_a_value_outside_its_slot_is_refused(key, value):
    with pytest.raises(ExchangeError, match="does not fit"):
        pack_plaintexts(key.public, [0, value])
