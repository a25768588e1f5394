"""A panel member's encrypted row, and the proof that its length is at most `ROW_NORM`.

Without the proof, a recommender could scale a row up until the provider's noise hid nothing. It is
a Σ-protocol on integer commitments, after Groth, "Non-interactive Zero-Knowledge Arguments for
Voting". The vector v is the row followed by four integers that fill Σ v² up to exactly 256², and
the letters are those of `docs/proofs.md`.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from gmpy2 import invert, mpz, powmod

from ppsr.exchange.commitments import BASES, Bases, product
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr.exchange.proofs import SECURITY, are_units, challenge, join, require, split, width_for
from ppsr.exchange.sketches import pack
from ppsr.exchange.terms import ROW_NORM, ExchangeError

# A mask is this many bits longer than what it hides.
HIDING = 80
MASK_BITS = ROW_NORM.bit_length() + SECURITY + HIDING
ENTRIES = BASES - 1
# A table of powers has a line for every so many bits of an exponent. At 6, all take about 35 MB.
_WINDOW = 6


class ProvedRow(NamedTuple):
    C: mpz
    C_mask: mpz
    c: mpz
    c_mask: mpz
    f: Sequence[mpz]
    tau: mpz
    R: mpz


@dataclass(frozen=True)
class Statement:
    """What every proof of an epoch is tied to, besides its member's position."""

    key: PublicKey
    bases: Bases
    epoch: bytes

    @property
    def tau_bits(self) -> int:
        """No honest τ is longer."""
        return self.bases.bits + 2 * HIDING + SECURITY + 1

    def challenge(self, position: int, commitments: Sequence[mpz]) -> mpz:
        """e, from both keys, the epoch, the position, and C, C′, c and c′."""
        context = self.key.modulus, self.bases.encoded, self.epoch, position
        return challenge(SECURITY, "row", *context, *commitments)

    def encode(self, rows: Iterable[ProvedRow]) -> bytes:
        """Every row takes the same number of bytes."""
        return b"".join(
            join([number], width)
            for row in rows
            for number, width in zip(
                (*row[:4], *row.f, row.tau, row.R), _widths(self.key, self.bases), strict=True
            )
        )

    def decode(self, encoded: bytes, count: int) -> list[ProvedRow]:
        """Exactly `count` rows, as `encode` wrote them."""
        widths = _widths(self.key, self.bases)
        if len(encoded) != count * sum(widths):
            raise ExchangeError(f"Expected {count} proved rows of {sum(widths):,} bytes each.")
        numbers, at = [], 0
        for width in widths * count:
            numbers += split(encoded[at : at + width], width, 1)
            at += width
        rows = (numbers[at : at + len(widths)] for at in range(0, len(numbers), len(widths)))
        return [ProvedRow(r[0], r[1], r[2], r[3], r[4:-2], r[-2], r[-1]) for r in rows]


def proved_row_bytes(key: PublicKey, bases: Bases) -> int:
    """The size of one row with its proof."""
    return sum(_widths(key, bases))


def _widths(key: PublicKey, bases: Bases) -> list[int]:
    tau_bits = Statement(key, bases, b"").tau_bits
    bits = [2 * key.bits] * 2 + [bases.bits] * 2 + [MASK_BITS + 1] * ENTRIES + [tau_bits, key.bits]
    return [width_for(each) for each in bits]


def prove_rows(
    key: PrivateKey, statement: Statement, start: int, rows: Sequence[Sequence[int]]
) -> list[ProvedRow]:
    """The recommender: a chunk's proofs, checked for errors of the hardware before they are sent.

    C, C′ and R are computed modulo p and q apart, so one that is wrong modulo a single prime would
    give the provider the other prime. Such an error is not chosen by anyone, and so shows in a
    plain product over the chunk, which costs far less than `verify_rows`.
    """
    proved = [prove_row(key, statement, at, row) for at, row in enumerate(rows, start)]
    n, square = key.public.modulus, key.public.square
    challenges = [statement.challenge(at, row[:4]) for at, row in enumerate(proved, start)]
    plain = [pack(row) for row in rows]
    masks = [pack(row.f) - e * v for row, e, v in zip(proved, challenges, plain, strict=True)]
    bare = [powmod(row.C, e, n) * row.C_mask for row, e in zip(proved, challenges, strict=True)]
    if (
        key.decrypt(product([row.C for row in proved], square)) != sum(plain) % n
        or key.decrypt(product([row.C_mask for row in proved], square)) != sum(masks) % n
        or powmod(product([row.R for row in proved], n), n, n) != product(bare, n)
    ):
        raise ArithmeticError("A proof came out wrong and was not sent. Check this machine.")
    return proved


def prove_row(
    key: PrivateKey, statement: Statement, position: int, row: Sequence[int]
) -> ProvedRow:
    """A fresh encryption of the row, with its proof."""
    v = [*row, *four_squares(ROW_NORM**2 - sum(z * z for z in row))]
    return prove_vector(key, statement, position, v)


def prove_vector(
    key: PrivateKey, statement: Statement, position: int, v: Sequence[int]
) -> ProvedRow:
    """The prover's moves. They convince only if Σ v² is exactly 256²."""
    bases, n = statement.bases, key.public.modulus
    r = [secrets.randbits(MASK_BITS) for _ in v]
    rho = secrets.randbits(bases.bits + HIDING)
    rho_mask = secrets.randbits(bases.bits + 2 * HIDING + SECURITY)
    C, C_mask = key.encrypt_all([pack(v), pack(r)])
    c = _commit(bases, [2 * sum(a * b for a, b in zip(v, r, strict=True)), *v], rho)
    c_mask = _commit(bases, [sum(a * a for a in r), *r], rho_mask)
    e = statement.challenge(position, [C, C_mask, c, c_mask])
    f = [e * a + b for a, b in zip(v, r, strict=True)]
    R = key.randomness(powmod(C, e, n) * C_mask)
    return ProvedRow(C, C_mask, c, c_mask, f, e * rho + rho_mask, R)


def verify_rows(statement: Statement, start: int, rows: Sequence[ProvedRow]) -> None:
    """The provider: raises unless every row of a chunk is proved. `start` is the first's position.

    Each row's two equations are raised to a fresh secret power and multiplied together, so that
    the long exponentiations are done once for the chunk.
    """
    key, bases = statement.key, statement.bases
    n, hat = key.modulus, bases.modulus
    committed, encrypted, randomness = [], [], []
    exponents, tau = [mpz(0)] * BASES, mpz(0)
    for position, row in enumerate(rows, start):
        require("R1", all(0 <= f < 2 ** (MASK_BITS + 1) for f in row.f), "an f is out of range")
        require("R2", 0 <= row.tau < 2**statement.tau_bits, "τ is out of range")
        require("R3", are_units([row.c, row.c_mask], hat), "a commitment is not a unit")
        are_paillier = are_units([row.C, row.C_mask], key.square) and are_units([row.R], n)
        require("R4", are_paillier, "a ciphertext or its randomness is not a unit")
        e, power = statement.challenge(position, row[:4]), secrets.randbits(SECURITY)
        committed.append(powmod(powmod(row.c, e, hat) * row.c_mask, power, hat))
        encrypted.append(powmod(powmod(row.C, e, key.square) * row.C_mask, power, key.square))
        randomness.append(powmod(row.R, power, n))
        opened = [sum(f * f for f in row.f) - (e * ROW_NORM) ** 2, *row.f]
        exponents = [total + power * x for total, x in zip(exponents, opened, strict=True)]
        tau += power * row.tau
    # Squaring takes out −1, the one element of small order that the recommender can know.
    left, right = product(committed, hat), bases.commit(exponents, tau)
    require("R5", left**2 % hat == right**2 % hat, "a committed row is too long")
    bare = powmod(product(randomness, n), n, key.square)
    is_same = product(encrypted, key.square) == key.add_plaintext(bare, pack(exponents[1:]))
    require("R6", is_same, "a ciphertext does not hold the committed row")


def four_squares(total: int) -> tuple[int, ...]:
    """Four integers whose squares add up to `total`, which is from 0 to 256²."""
    if total < 0:
        raise ExchangeError(f"A row is longer than {ROW_NORM}.")
    pairs = _two_squares()
    return next(pair + pairs[total - part] for part, pair in pairs.items() if total - part in pairs)


@cache
def _two_squares() -> dict[int, tuple[int, int]]:
    return {a * a + b * b: (a, b) for a in range(ROW_NORM + 1) for b in range(a + 1)}


def _commit(bases: Bases, exponents: Sequence[int], blinder: int) -> mpz:
    """`Bases.commit`, several times faster, from tables of the bases' powers."""
    hat, by_sign = bases.modulus, [mpz(1), mpz(1)]
    for lines, exponent in zip(_tables(bases), [blinder, *exponents], strict=True):
        total, left = by_sign[exponent < 0], abs(exponent)
        for line in lines:
            if not left:
                break
            total = total * line[left % 2**_WINDOW] % hat
            left >>= _WINDOW
        if left:
            raise ExchangeError("A number is too large to commit to.")
        by_sign[exponent < 0] = total
    return by_sign[0] * invert(by_sign[1], hat) % hat


@lru_cache(maxsize=1)
def _tables(bases: Bases) -> list[list[list[mpz]]]:
    """For h and each g: a line for each digit of its exponent, an entry for each of its values."""
    longest = [bases.bits + 2 * HIDING + SECURITY, 2 * MASK_BITS + 6, *[MASK_BITS] * ENTRIES]
    tables = []
    for base, bits in zip([bases.h, *bases.g], longest, strict=True):
        lines = []
        for _ in range(0, bits, _WINDOW):
            powers = [mpz(1)]
            for _ in range(2**_WINDOW):
                powers.append(powers[-1] * base % bases.modulus)
            base = powers.pop()
            lines.append(powers)
        tables.append(lines)
    return tables
