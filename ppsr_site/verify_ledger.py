"""`ppsr verify-ledger`. It needs no settings, database or network."""

import argparse
from pathlib import Path

from ppsr.ledger import exports, signing
from ppsr.ledger.statements import Name, PublicKey, Violation, decode


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ppsr verify-ledger", description="Check what `export-ledger` wrote, offline."
    )
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--keys",
        type=Path,
        required=True,
        metavar="FILE",
        help='the public keys that the members gave you, as {"NAME": "HEX", ...}',
    )
    parser.add_argument("--entry", action="store_true", help="the file holds a single entry")
    options = parser.parse_args(argv)
    try:
        keys = decode(dict[Name, PublicKey], options.keys.read_bytes())
        print(_verified(options.file.read_bytes(), keys, options.entry))
    except (Violation, OSError) as error:
        parser.exit(1, f"ppsr: {error}\n")
    return 0


def _verified(content: bytes, keys: dict[str, str], is_excerpt: bool) -> str:
    if is_excerpt:
        excerpt = decode(exports.Excerpt, content)
        exports.verify_excerpt(excerpt, keys)
        return f"This entry is in a co-signed head:\n{signing.canonical(excerpt.entry).decode()}"
    state = exports.verify_ledger(content.splitlines(), keys)
    return f"All {state.size:,} entries hold, under the co-signed root {state.head.root}."
