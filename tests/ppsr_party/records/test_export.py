import csv
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.core.management.base import CommandError
from django.db import connection

from osn_provider import partners
from osn_provider import tables as provider_tables
from ppsr_party.records import store
from ppsr_party.records.files import exporting
from recommender.tables import FACTS, FEEDBACK, ITEMS, TABLES, USERS

DEMO = Path(__file__).parents[3] / "fixtures/demo"
PIECES = [
    *"'\"=+-@|,;[]{}\\ .é東😀\ufeff＝$",
    *["=1+1", "007", "7", "7.0", "-5", "1.234", "1,234", "1.23E+15", "1e400", "nan", "TRUE"],
    *["Total", "item_id", "user_id", "Title", "text_", "sep=;", '["a"]', "['a']", "word", "1.2.3"],
    *["1.10", "38,40", "$5", "5 USD", '="7"', '\\"', "refused_line", "::", "1e-05", "0"],
]
NUMBERS = [0, -7, 2.0, 1.234, 0.1 + 0.2, 1e-7, -1e15, 10**15, -(2**70)]


class Invented:
    """Values that are hard to write down."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def some(self, make, most):
        return [make() for _ in range(self.random.randint(0, most))]

    def text(self, pieces=(*PIECES, "\n", "\r\n", "\r", "\t", "\u2028")):
        return "".join(self.random.choices(pieces, k=self.random.choice([1, 1, 2, 4])))

    def name(self):
        return self.text(PIECES).strip() or "x"

    def value(self, depth=0):
        makers = [self.text, self.text, lambda: self.random.choice([*NUMBERS, True, False, None])]
        if depth < 2:
            makers.append(lambda: self.some(lambda: self.value(depth + 1), 3))
            makers.append(lambda: {self.text(): self.value(depth + 1)})
        return self.random.choice(makers)()

    def extras(self):
        names = self.some(self.name, 4)
        return {name: self.text() if name.startswith("text_") else self.value() for name in names}

    def store(self):
        rows = range(150)
        social_ids = set()  # No two users may have the same one.
        while len(social_ids) < len(rows):
            social_ids.add(self.name())
        users = [
            self.extras() | {"user_id": self.name(), "social_id": social_id}
            for social_id in sorted(social_ids)
        ]
        items = [
            self.extras()
            | {"item_id": self.name(), "title": self.text(), "tags": self.some(self.text, 3)}
            | {"hidden": self.random.random() < 0.5}
            for _ in rows
        ]
        feedback = [
            {"user_id": self.name(), "item_id": item["item_id"], "comment": self.text()}
            | {"value": abs(self.random.choice(NUMBERS[:7]))}
            | {"timestamp": self.random.uniform(1e8, 1.7e9)}
            for item in items
        ]
        facts = [{field.name: self.name() for field in FACTS.fields} for _ in rows]
        for table, records in [
            (USERS, users),
            (ITEMS, items),
            (FEEDBACK, feedback),
            (FACTS, facts),
        ]:
            store.write_records(table, records)


def everything(stored, tables):
    """As JSON, in which 2, 2.0 and true all differ."""
    return [
        sorted(json.dumps(record, sort_keys=True, default=str) for record in stored(table))
        for table in tables
    ]


def empty(tables):
    for table in reversed(tables):
        store.delete(table, table.matching({}))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("seed", range(5))
def test_load_gives_back_exactly_what_was_exported(
    tmp_path, export, load, stored, seed, monkeypatch
):
    if seed == 4:
        monkeypatch.setattr(exporting, "CSV_NAMES", 10)
    Invented(seed).store()
    before = everything(stored, TABLES)
    export(tmp_path / "one")
    empty(TABLES)
    load(tmp_path / "one")
    assert everything(stored, TABLES) == before

    export(tmp_path / "two")
    assert files(tmp_path / "two") == files(tmp_path / "one")
    cells = [cell for path in tmp_path.glob("one/*.csv") for row in rows_of(path) for cell in row]
    signed = [cell for cell in cells if re.match(r"\s*[-=+@＝]", cell)]
    assert signed
    assert all(re.fullmatch(r"-[0-9.]+(e[+-][0-9]+)?", cell) for cell in signed)


WIDE = {
    "more names than a file has columns": [
        {"user_id": n} | {f"f{n}_{k}": k for k in range(5)} for n in range(1010)
    ],
    "more names than a record has fields": [
        {"user_id": "u", "'User ID": 1} | {f"f{n}_{k}": k for k in range(300)} for n in range(2)
    ],
    "more text than a line": [{"user_id": "u", f"f{n}": "x" * 500_000} for n in range(21)],
}


@pytest.mark.slow
@pytest.mark.parametrize("records", WIDE.values(), ids=WIDE)
def test_what_does_not_fit_a_csv_file_comes_back_too(tmp_path, export, load, stored, records):
    store.write_records(USERS, records)
    before = everything(stored, [USERS])
    export(tmp_path)
    empty([USERS])
    load(tmp_path)
    assert everything(stored, [USERS]) == before


def test_the_provider_gives_back_its_data(tmp_path, export, load, stored):
    assert "links.csv: 0 rows" in export(tmp_path, as_provider=True)
    partners.add(name="shop")
    load(DEMO / "provider", as_provider=True)
    before = everything(stored, provider_tables.TABLES)
    assert all(before)
    export(tmp_path, as_provider=True)
    empty(provider_tables.TABLES)
    load(tmp_path, as_provider=True)
    assert everything(stored, provider_tables.TABLES) == before


def test_clusters_cover_items_that_came_after_training(tmp_path, export, train):
    tags = {"a": "jazz|piano|swing", "b": "rock|guitar|loud"}
    store.write_records(
        ITEMS, [{"item_id": f"{kind}{n}", "tags": tags[kind]} for kind in tags for n in range(10)]
    )
    train(clusters=2)
    store.write_records(ITEMS, [{"item_id": "=new", "tags": "jazz|swing"}])
    export(tmp_path)
    clusters = dict(rows_of(tmp_path / "clusters.csv"))
    assert (clusters.pop("item_id"), len(clusters)) == ("cluster", 21)
    assert clusters["'=new"] == clusters["a0"] != clusters["b0"]


def test_writes_during_an_export_are_in_none_of_its_files(tmp_path, export, monkeypatch):
    def write_elsewhere():
        store.write_records(ITEMS, [{"item_id": "late"}])
        store.write_records(FEEDBACK, [{"user_id": "late", "item_id": "late"}])
        connection.close()

    def write_then_interfere(path, rows, write=exporting.write_durably):
        write(path, rows)
        with ThreadPoolExecutor() as threads:
            threads.submit(write_elsewhere).result()

    monkeypatch.setattr(exporting, "write_durably", write_then_interfere)
    export(tmp_path)
    assert FEEDBACK.matching({}).count() == 1
    assert b"late" not in b"".join(files(tmp_path).values())


def test_no_older_file_outlives_an_export(folder, export):
    path = folder(facts="head,relation,tail\na,b,c\n", clusters="item_id,cluster\na,1\n")
    export(path)
    assert len(rows_of(path / "facts.csv")) == len(rows_of(path / "clusters.csv")) == 1
    with pytest.raises(CommandError, match=r"items.jsonl would lie beside"):
        export(folder(items_jsonl=""))


def failing_at(name, original):
    def call(*arguments):
        if any(isinstance(each, Path) and each.name == name for each in arguments):
            raise OSError(28, "No space left on device")
        original(*arguments)

    return call


def test_a_failed_export_leaves_the_old_files(folder, export, monkeypatch):
    path = folder(users="user_id\nold\n")
    monkeypatch.setattr(
        exporting, "write_durably", failing_at("facts.csv", exporting.write_durably)
    )
    with pytest.raises(CommandError, match="No space left"):
        export(path)
    assert files(path) == {"users.csv": b"user_id\nold\n"}


def test_a_half_swapped_folder_is_not_loaded(tmp_path, export, load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "move_into", failing_at("facts.csv", exporting.move_into))
        with pytest.raises(CommandError):
            export(tmp_path)
    with pytest.raises(CommandError, match="did not finish"):
        load(tmp_path)
    export(tmp_path)
    assert "users.csv: 0 rows" in load(tmp_path)
