"""The recommender's proof that its Paillier modulus n is two large primes.

Under a modulus with small factors it could pass a false row proof, and read the weights modulo
each. The two parts are Π-mod and Π-fac of Canetti, Gennaro, Goldfeder, Makriyannis and Peled, "UC
Non-Interactive, Proactive, Threshold ECDSA with Identifiable Aborts", in its 2024 revision and
with its letters.
"""

import secrets
from collections.abc import Sequence
from functools import lru_cache

from gmpy2 import invert, is_prime, isqrt, jacobi, mpz, powmod

from ppsr.exchange.commitments import Bases
from ppsr.exchange.paillier import PrivateKey, PublicKey
from ppsr.exchange.proofs import SECURITY, are_units, challenge, join, require, split, width_for
from ppsr.exchange.terms import ExchangeError

# ℓ and ε of Π-fac. With 2048 bits, they leave no factor below about 2²⁵⁵.
ELL, EPSILON = 256, 512


@lru_cache(maxsize=4)
def prove_key(key: PrivateKey, bases: Bases) -> tuple[bytes, bytes]:
    """Π-mod and Π-fac. Both are verified first, since a wrong root could give a prime away."""
    if not key.is_blum:
        raise ExchangeError("Only a key whose primes are 3 modulo 4 can be proved.")
    p, q = key.primes
    proofs = prove_blum(p, q, bases), prove_factors(p, q, bases)
    verify_key(key.public, bases, *proofs)
    return proofs


@lru_cache(maxsize=16)
def verify_key(key: PublicKey, bases: Bases, blum: bytes, factors: bytes) -> None:
    """The provider: raises unless both proofs hold. `PublicKey` has checked n's size and parity."""
    verify_blum(key.modulus, bases, blum)
    verify_factors(key.modulus, bases, factors)


def prove_blum(p: mpz, q: mpz, bases: Bases) -> bytes:
    """Π-mod: w, then for each challenge y a fourth root x of ±y or ±wy, and an n-th root z of y."""
    n, w = p * q, mpz(0)
    while jacobi(w, n) != -1:
        w = mpz(secrets.randbelow(int(n)))
    p_inverse = invert(p, q)

    def power(base: mpz, modulo_p: mpz, modulo_q: mpz) -> mpz:
        low = powmod(base, modulo_p, p)
        return low + (powmod(base, modulo_q, q) - low) * p_inverse % q * p

    fourth_roots, nth_roots = [], []
    for y in blum_challenges(n, bases, w):
        square = next(v for v in _twists(y, w, n) if jacobi(v, p) == jacobi(v, q) == 1)
        fourth_roots.append(power(square, *(((r + 1) // 4) ** 2 % (r - 1) for r in (p, q))))
        nth_roots.append(power(y, invert(n, p - 1), invert(n, q - 1)))
    return join([w, *fourth_roots, *nth_roots], width_for(n.bit_length()))


def verify_blum(n: mpz, bases: Bases, proof: bytes) -> None:
    """Raises unless n is two different primes that are 3 modulo 4, and is coprime to φ(n)."""
    w, *roots = split(proof, width_for(n.bit_length()), 1 + 2 * SECURITY)
    require("M1", not is_prime(n), "n is prime")
    require("M2", 0 < w < n and jacobi(w, n) == -1, "the Jacobi symbol of w is not −1")
    require("M3", are_units(roots, n), "a root is not a unit")
    rounds = zip(blum_challenges(n, bases, w), roots[:SECURITY], roots[SECURITY:], strict=True)
    for y, x, z in rounds:
        require("M4", powmod(z, n, n) == y, "an n-th root is wrong")
        require("M5", powmod(x, 4, n) in _twists(y, w, n), "a fourth root is wrong")


def blum_challenges(n: mpz, bases: Bases, w: mpz) -> list[mpz]:
    """The numbers y of Π-mod, all but uniform modulo n."""
    bits = n.bit_length() + SECURITY
    return [challenge(bits, "Blum modulus", n, bases.encoded, w, i) % n for i in range(SECURITY)]


def _twists(y: mpz, w: mpz, n: mpz) -> list[mpz]:
    """(−1)ᵃ·wᵇ·y. The verifier tries all four, so the bits a and b need not be sent."""
    return [y, -y % n, w * y % n, -w * y % n]


def prove_factors(p: mpz, q: mpz, bases: Bases) -> bytes:
    """Π-fac with s = g₀ and t = h: P, Q, A, B, T, then z₁, z₂, w₁, w₂, v."""
    n, hat = p * q, bases.modulus
    alpha, beta = (_draw(isqrt(n) << ELL + EPSILON) for _ in range(2))
    mu, nu = (_draw(hat << ELL) for _ in range(2))
    x, y = (_draw(hat << ELL + EPSILON) for _ in range(2))
    r = _draw(n * hat << ELL + EPSILON)
    P, Q = bases.commit([p], mu), bases.commit([q], nu)
    A, B = bases.commit([alpha], x), bases.commit([beta], y)
    T = powmod(Q, alpha, hat) * bases.commit([], r) % hat
    e = _factors_challenge(n, bases, [P, Q, A, B, T])
    answers = [alpha + e * p, beta + e * q, x + e * mu, y + e * nu, r - e * nu * p]
    return join([P, Q, A, B, T, *answers], factors_width(n, bases))


def verify_factors(n: mpz, bases: Bases, proof: bytes) -> None:
    """Raises unless n is the product of two numbers, each at most about √n · 2^(ℓ + ε)."""
    P, Q, A, B, T, z1, z2, w1, w2, v = split(proof, factors_width(n, bases), 10)
    hat, bound = bases.modulus, isqrt(n) << ELL + EPSILON
    require("F1", are_units([P, Q, A, B, T], hat), "a commitment is not a unit")
    e = _factors_challenge(n, bases, [P, Q, A, B, T])
    require("F2", bases.commit([z1], w1) == A * powmod(P, e, hat) % hat, "P is not opened")
    require("F3", bases.commit([z2], w2) == B * powmod(Q, e, hat) % hat, "Q is not opened")
    left, right = powmod(Q, z1, hat) * bases.commit([], v), T * bases.commit([n * e], 0)
    require("F4", left % hat == right % hat, "the two factors do not make n")
    require("F5", abs(z1) <= bound, "the first factor is too large, so the other is small")
    require("F6", abs(z2) <= bound, "the second factor is too large, so the other is small")


def factors_width(n: mpz, bases: Bases) -> int:
    """The bytes of each number of Π-fac."""
    return width_for(n.bit_length() + bases.bits + ELL + EPSILON + 1)


def _factors_challenge(n: mpz, bases: Bases, commitments: Sequence[mpz]) -> mpz:
    return challenge(ELL + 1, "no small factor", n, bases.encoded, *commitments) - 2**ELL


def _draw(bound: mpz) -> mpz:
    """Uniform from −`bound` to `bound`."""
    return secrets.randbelow(int(2 * bound + 1)) - bound
