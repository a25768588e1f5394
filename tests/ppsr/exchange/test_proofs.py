"""A test for each way to be rejected. Each names the check of docs/proofs.md that rejects it."""

import secrets
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from types import SimpleNamespace
from unittest import mock

import pytest
from gmpy2 import invert, is_prime, jacobi, mpz, next_prime, powmod

from ppsr.exchange import commitments, key_proofs, proofs, row_proofs
from ppsr.exchange.commitments import BASES, Bases, generate_bases, prove_bases
from ppsr.exchange.key_proofs import prove_blum, prove_factors, verify_blum, verify_factors
from ppsr.exchange.paillier import PublicKey
from ppsr.exchange.proofs import ProofError, challenge, join, split, width_for
from ppsr.exchange.row_proofs import Statement, four_squares, prove_row, prove_vector, verify_rows
from ppsr.exchange.sketches import pack
from ppsr.exchange.terms import ExchangeError

ROW = [(-1) ** i * i for i in range(32)]
# Past their caches, which would remember a proof that passed while a check was left out.
verify_bases = commitments.verify_bases.__wrapped__
verify_key = key_proofs.verify_key.__wrapped__


@pytest.fixture(scope="module")
def bases():
    return verify_bases(generate_bases())


@pytest.fixture(scope="module")
def statement(key, bases):
    return Statement(key.public, bases, b"an epoch")


@contextmanager
def without(*left_out):
    def require(check, holds, otherwise):
        proofs.require(check, holds or check in left_out, otherwise)

    with (
        mock.patch.object(commitments, "require", require),
        mock.patch.object(key_proofs, "require", require),
        mock.patch.object(row_proofs, "require", require),
    ):
        yield


def rejected(check, verify, *arguments):
    with pytest.raises(ProofError, match=f"Check {check} failed"):
        verify(*arguments)


def rejected_only_by(check, verify, *arguments):
    """The forgery is a good one: a verifier without that check would accept it."""
    rejected(check, verify, *arguments)
    with without(check):
        verify(*arguments)


def blum_prime(above):
    prime = next_prime(above)
    return prime if prime % 4 == 3 else blum_prime(prime)


P, Q, THIRD = (blum_prime(2**bits) for bits in (100, 101, 102))


def test_a_challenge_tells_where_its_parts_end():
    assert challenge(128, "a", b"bc", b"d") != challenge(128, "a", b"b", b"cd")
    assert challenge(128, "a", b"bc") != challenge(128, "ab", b"c")


# The bases


def own_bases(key, change):
    p, q = key.primes
    logarithms = list(range(2, 2 + BASES))
    honest = Bases(p * q, mpz(4), tuple(powmod(4, each, p * q) for each in logarithms))
    return prove_bases(change(honest), logarithms, int((p - 1) * (q - 1)))


def test_a_safe_prime_is_twice_a_prime_plus_one():
    prime = commitments._safe_prime(256)
    assert (prime >> 254, is_prime(prime), is_prime(prime // 2)) == (0b11, True, True)


def test_bases_under_a_short_modulus():
    rejected_only_by("B1", verify_bases, generate_bases(512))


def test_bases_under_an_even_modulus(key):
    rejected("B1", verify_bases, own_bases(key, lambda b: replace(b, modulus=b.modulus + 1)))


def test_bases_that_are_no_units(key):
    zeros = own_bases(key, lambda b: replace(b, h=mpz(0), g=(mpz(0),) * BASES))
    rejected_only_by("B2", verify_bases, zeros)


@pytest.mark.parametrize("negated", [{0}, {36}, {3, 4}])
@pytest.mark.slow
def test_bad_commitment_bases_that_would_show_an_entrys_parity(key, negated):
    def negate(b):
        return replace(b, g=tuple(b.modulus - g if j in negated else g for j, g in enumerate(b.g)))

    rejected_only_by("B3", verify_bases, own_bases(key, negate))


def test_the_challenge_for_bases_covers_every_base_and_every_round(bases):
    firsts = [mpz(2)] * 128
    others = [replace(bases, modulus=bases.modulus + 2), replace(bases, h=bases.g[0])]
    others += [replace(bases, g=(*bases.g[:j], bases.h, *bases.g[j + 1 :])) for j in range(BASES)]
    drawn = [commitments._challenges(each, firsts) for each in (bases, *others)]
    drawn += [commitments._challenges(bases, [2 + (i == j) for j in range(128)]) for i in (0, 127)]
    assert len(set(map(str, drawn))) == len(drawn)
    # No two bases share their bits, and the rounds do not repeat each other.
    assert len(set(zip(*drawn[0], strict=True))) == BASES
    assert len(set(map(tuple, drawn[0]))) > 120


# The key


def forged_blum(primes, bases, w=None):
    """Every root that exists modulo these primes, and 1 for a fourth root that does not."""
    n = prod(primes)
    w = next(w for w in range(2, 999) if jacobi(w, n) == -1) if w is None else w
    order = prod(prime - 1 for prime in primes)
    fourth, nth = [], []
    for y in key_proofs.blum_challenges(n, bases, w):
        twists = (v % n for v in (y, -y, w * y, -w * y))
        square = next((v for v in twists if all(jacobi(v, p) >= 0 for p in primes)), 1)
        fourth.append(powmod(square, invert(4, order >> len(primes)), n))
        nth.append(powmod(y, invert(n, order), n))
    return n, bases, join([w, *fourth, *nth], width_for(n.bit_length()))


def changed(proof, count, index, change):
    numbers = split(proof, len(proof) // count, count)
    numbers[index] = change(numbers[index])
    return join(numbers, len(proof) // count)


@pytest.mark.slow
def test_an_honest_key_is_proved_and_its_proofs_fit_no_other_key_or_bases(key, bases):
    proof = key_proofs.prove_key(key, bases)
    verify_key(key.public, bases, *proof)
    other_bases = replace(bases, g=(*bases.g[:-1], bases.h))
    rejected("M4", verify_key, key.public, other_bases, *proof)
    rejected("F2", verify_factors, key.public.modulus, other_bases, proof[1])
    with pytest.raises(ProofError):
        verify_key(PublicKey(key.public.modulus + 2), bases, *proof)


def test_the_challenges_for_a_key_cover_all_that_its_prover_chooses(bases):
    n = P * Q
    roots_of = [y for w in (2, 3) for y in key_proofs.blum_challenges(n, bases, w)]
    assert len(set(roots_of)) == 2 * 128
    chosen = [(n + 2, [1] * 5), *((n, [1 + (i == j) for j in range(5)]) for i in range(6))]
    assert len({key_proofs._factors_challenge(m, bases, sent) for m, sent in chosen}) == 7


def test_the_answers_about_the_factors_are_far_longer_than_what_they_hide(key, bases):
    proof = prove_factors(*key.primes, bases)
    answers = split(proof, len(proof) // 10, 10)[5:]
    # The bits of e·p, e·q, e·μ, e·ν and e·ν·p.
    hidden = [256 + 1024] * 2 + [512 + 2048] * 2 + [512 + 2048 + 1024]
    assert all(z.bit_length() > bits + 128 for z, bits in zip(answers, hidden, strict=True))


def test_no_root_is_taken_under_a_key_that_is_not_blum(bases):
    with pytest.raises(ExchangeError, match="3 modulo 4"):
        key_proofs.prove_key(mock.Mock(is_blum=False), bases)


def test_a_proof_with_a_wrong_root_is_never_sent(key, bases, monkeypatch):
    monkeypatch.setattr(key_proofs, "prove_blum", lambda *_: join([2] * 257, 257))
    with pytest.raises(ProofError):
        key_proofs.prove_key.__wrapped__(key, bases)


def test_a_prime_modulus(bases):
    rejected_only_by("M1", verify_blum, *forged_blum([P], bases))


@pytest.mark.parametrize("w", [0, 1, P])
def test_a_w_whose_jacobi_symbol_is_not_minus_one(bases, w):
    rejected("M2", verify_blum, *forged_blum([P, Q], bases, w))


def test_roots_of_zero_which_would_prove_any_modulus(bases):
    with without("M2"):
        forgery = forged_blum([P, Q, THIRD], bases, w=0)
        rejected("M3", verify_blum, *forgery)
    with without("M2", "M3"):
        verify_blum(*forgery)


def test_a_wrong_nth_root(bases):
    proof = prove_blum(P, Q, bases)
    verify_blum(P * Q, bases, proof)
    rejected_only_by("M4", verify_blum, P * Q, bases, changed(proof, 257, -1, lambda z: z + 1))


def test_a_modulus_of_three_primes(bases):
    rejected_only_by("M5", verify_blum, *forged_blum([P, Q, THIRD], bases))


@pytest.mark.parametrize("index", range(5))
def test_a_factor_commitment_that_is_no_unit(key, bases, index):
    proof = changed(prove_factors(*key.primes, bases), 10, index, lambda _: 0)
    rejected("F1", verify_factors, key.public.modulus, bases, proof)


@pytest.mark.parametrize(("check", "index"), [("F2", 7), ("F3", 8)])
def test_a_factor_commitment_that_is_not_opened(key, bases, check, index):
    proof = changed(prove_factors(*key.primes, bases), 10, index, lambda answer: answer + 1)
    rejected_only_by(check, verify_factors, key.public.modulus, bases, proof)


def test_two_large_numbers_that_are_not_the_factors(key, bases, monkeypatch):
    n, honest = key.public.modulus + 2, key_proofs._factors_challenge
    monkeypatch.setattr(key_proofs, "_factors_challenge", lambda _, *rest: honest(n, *rest))
    rejected_only_by("F4", verify_factors, n, bases, prove_factors(*key.primes, bases))


@pytest.mark.slow
def test_a_modulus_with_a_small_factor(bases):
    large, small = blum_prime(2**2031), blum_prime(2**16)
    public, blum = PublicKey(large * small), prove_blum(large, small, bases)
    rejected("F5", verify_key, public, bases, blum, prove_factors(large, small, bases))
    for check, factors in {"F5": (large, small), "F6": (small, large)}.items():
        rejected_only_by(
            check, verify_factors, public.modulus, bases, prove_factors(*factors, bases)
        )


# The rows


@pytest.fixture
def untabled(monkeypatch):
    """A cheat commits to numbers that are too large for the honest prover's tables."""
    monkeypatch.setattr(row_proofs, "_commit", Bases.commit)


def test_honest_rows_are_accepted_after_their_journey_and_hold_the_row(key, statement):
    rows = [ROW, [0] * 32, [-256] + [0] * 31, [45] * 32]
    encoded = [
        statement.encode([prove_row(key, statement, 7 + at, row)]) for at, row in enumerate(rows)
    ]
    assert set(map(len, encoded)) == {row_proofs.proved_row_bytes(key.public, statement.bases)}
    arrived = statement.decode(b"".join(encoded), len(rows))
    verify_rows(statement, 7, arrived)
    assert [key.decrypt(each.C) for each in arrived] == [
        pack(row) % key.public.modulus for row in rows
    ]
    with pytest.raises(ExchangeError, match="Expected 5 proved rows"):
        statement.decode(b"".join(encoded), 5)


@pytest.mark.parametrize("wrong", ["C", "C_mask", "R"])
def test_a_proof_that_is_wrong_modulo_one_prime_is_not_sent(key, statement, wrong):
    n, q = key.public.modulus, key.primes[1]

    def encrypt_all(plaintexts):
        slips = [q * (wrong == "C"), q * (wrong == "C_mask")]
        return key.encrypt_all(map(sum, zip(plaintexts, slips, strict=True)))

    def randomness(ciphertext):
        return (key.randomness(ciphertext) + q * (wrong == "R")) % n

    faulty = SimpleNamespace(
        public=key.public, decrypt=key.decrypt, encrypt_all=encrypt_all, randomness=randomness
    )
    with pytest.raises(ArithmeticError, match="was not sent"):
        row_proofs.prove_rows(faulty, statement, 3, [ROW, ROW])
    verify_rows(statement, 3, row_proofs.prove_rows(key, statement, 3, [ROW, ROW]))


def test_two_proofs_of_one_row_share_no_number(key, statement):
    first, second = (prove_row(key, statement, 0, ROW) for _ in range(2))
    assert not {*first[:4], *first.f, *first[5:]} & {*second[:4], *second.f, *second[5:]}
    assert max(first.f).bit_length() == row_proofs.MASK_BITS == 217


def test_every_length_up_to_the_bound_can_be_filled():
    for total in (*range(300), *range(0, 2**16, 97), 2**16 - 1, 2**16, 7 * 4**6):
        assert sum(x * x for x in four_squares(total)) == total
    with pytest.raises(ExchangeError, match="longer than 256"):
        four_squares(-1)


@pytest.mark.parametrize(("check", "drawn_bits"), [("R1", 217), ("R2", 2048 + 288)])
@pytest.mark.parametrize(
    "mask", [lambda bits: 2 ** (bits + 2), lambda bits: -(2**bits)], ids=["large", "negative"]
)
def test_an_answer_out_of_range(key, statement, untabled, monkeypatch, check, drawn_bits, mask):
    def randbits(bits):
        return mask(bits) if bits == drawn_bits else secrets.randbits(bits)

    monkeypatch.setattr(row_proofs, "secrets", SimpleNamespace(randbits=randbits))
    rejected_only_by(check, verify_rows, statement, 0, [prove_row(key, statement, 0, ROW)])


@pytest.mark.parametrize(
    ("check", "name"), [("R3", "c"), ("R3", "c_mask"), ("R4", "C"), ("R4", "C_mask"), ("R4", "R")]
)
def test_a_group_element_that_is_no_unit(key, statement, check, name):
    row = prove_row(key, statement, 0, ROW)._replace(**{name: mpz(0)})
    rejected(check, verify_rows, statement, 0, [row])


def test_ciphertexts_of_zero_which_would_hide_any_other_row_of_the_chunk(key, statement):
    zeros = SimpleNamespace(
        public=key.public, encrypt_all=lambda _: [mpz(0)] * 2, randomness=lambda _: mpz(0)
    )
    rejected_only_by("R4", verify_rows, statement, 0, [prove_row(zeros, statement, 0, ROW)])


@pytest.mark.parametrize("v", [[257], [256, 1], [2**32], [-300]])
def test_an_oversized_row(key, statement, v):
    row = prove_vector(key, statement, 0, v + [0] * (36 - len(v)))
    rejected_only_by("R5", verify_rows, statement, 0, [row])


def test_a_row_that_wraps_around(key, statement, untabled):
    # The key's holder knows a huge number whose square is 256² modulo n.
    (p, q), n = key.primes, key.public.modulus
    huge = int((256 - 512 * p * invert(p, q)) % n)
    assert huge > 2**1000
    assert huge**2 % n == 256**2
    row = prove_vector(key, statement, 0, [huge] + [0] * 35)
    rejected("R1", verify_rows, statement, 0, [row])
    with without("R1"):
        rejected("R5", verify_rows, statement, 0, [row])


@pytest.mark.parametrize("extra", [10**6, 2**1024], ids=["in a slot", "above the noise"])
def test_a_ciphertext_that_holds_more_than_the_committed_row(key, statement, extra):
    def encrypt_all(plaintexts):
        return key.encrypt_all([plaintexts[0] + extra, plaintexts[1]])

    cheat = SimpleNamespace(public=key.public, encrypt_all=encrypt_all, randomness=key.randomness)
    rejected_only_by("R6", verify_rows, statement, 0, [prove_row(cheat, statement, 0, ROW)])


def test_a_proof_moved_to_another_member(key, statement):
    rejected("R5", verify_rows, statement, 1, [prove_row(key, statement, 0, ROW)])


def test_a_proof_moved_to_another_epoch(key, statement):
    rejected(
        "R5", verify_rows, replace(statement, epoch=b"next"), 0, [prove_row(key, statement, 0, ROW)]
    )


def test_the_challenge_covers_both_keys_and_every_commitment(key, statement):
    bases = statement.bases
    others = [
        replace(statement, key=PublicKey(key.public.modulus + 2)),
        replace(statement, bases=replace(bases, h=bases.g[0])),
        replace(statement, bases=replace(bases, g=(*bases.g[:-1], bases.h))),
    ]
    challenges = [each.challenge(0, [1, 1, 1, 1]) for each in (statement, *others)]
    challenges += [statement.challenge(0, [1 + (i == j) for j in range(4)]) for i in range(4)]
    assert len(set(challenges)) == 8


@pytest.mark.parametrize("place", [0, 3, 7])
def test_one_bad_row_in_a_good_chunk(key, statement, place):
    rows = [prove_row(key, statement, at, ROW) for at in range(8)]
    rows[place] = prove_vector(key, statement, place, [257] + [0] * 35)
    rejected("R5", verify_rows, statement, 0, rows)


def test_two_bad_rows_whose_faults_cancel(key, statement):
    first, second = (prove_row(key, statement, at, ROW) for at in range(2))
    rows = [first._replace(tau=first.tau + 1), second._replace(tau=second.tau - 1)]
    rejected("R5", verify_rows, statement, 0, rows)


def test_two_ciphertexts_whose_excesses_would_cancel(key, statement):
    def cheat(extra):
        def encrypt_all(plaintexts):
            return key.encrypt_all([plaintexts[0], plaintexts[1] + extra])

        return SimpleNamespace(
            public=key.public, encrypt_all=encrypt_all, randomness=key.randomness
        )

    rows = [prove_row(cheat(extra), statement, at, ROW) for at, extra in enumerate([1, -1])]
    rejected_only_by("R6", verify_rows, statement, 0, rows)
