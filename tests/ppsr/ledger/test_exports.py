import json

import msgspec
import pytest

from ppsr.ledger import exports
from ppsr.ledger.signing import Identity
from ppsr.ledger.statements import Violation


@pytest.fixture
def book(founded):
    book = founded("abc")
    book.round()
    book.cosign("abc")
    return book


def lines_of(book):
    return list(exports.as_lines(book.records))


def test_an_export_verifies_also_when_it_is_laid_out_anew(book):
    spaced = [json.dumps(json.loads(line)).encode() for line in lines_of(book)]
    assert exports.verify_ledger([*spaced, b""], book.keys) == book.state


def test_changing_dropping_or_swapping_any_entry_is_named(book):
    lines = lines_of(book)
    for index, line in enumerate(lines):
        before, after = lines[:index], lines[index + 1 :]
        damages = [[*before, line.replace(b'"time":0', b'"time":1'), *after]]
        damages += [before + after, [*before, after[0], line, *after[1:]]] if after else []
        for damaged in damages:
            with pytest.raises(Violation, match=f"^Entry {index}: "):
                exports.verify_ledger(damaged, book.keys)
    with pytest.raises(Violation, match="may have been dropped"):
        exports.verify_ledger(lines[:-1], book.keys)


def test_only_the_given_keys_count(book):
    with pytest.raises(Violation, match="No member b"):
        exports.verify_ledger(lines_of(book), book.keys | {"b": Identity().signing_key})
    with pytest.raises(Violation, match="Too few"):
        exports.verify_ledger(lines_of(book), {name: book.keys[name] for name in "ab"})


def test_a_hub_cannot_move_signatures_to_a_history_that_it_rewrote(book, founded):
    rewritten = founded("abc")
    rewritten.time = 1
    rewritten.round()
    rewritten.records[-1].signatures.update(
        book.records[-1].signatures | rewritten.records[-1].signatures
    )
    with pytest.raises(Violation, match="of another history"):
        exports.verify_ledger(lines_of(rewritten), book.keys)


def test_an_excerpt_proves_its_own_entry_and_no_other(book):
    excerpt = exports.excerpt(book.records, 9)
    exports.verify_excerpt(excerpt, book.keys)
    backdated = msgspec.structs.replace(excerpt.entry, time=5)
    for change in [{"entry": backdated}, {"signatures": {"a": excerpt.signatures["a"]}}]:
        with pytest.raises(Violation):
            exports.verify_excerpt(msgspec.structs.replace(excerpt, **change), book.keys)
