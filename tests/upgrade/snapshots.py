"""Every row that a release stored, and whether the present code still has it."""

import reprlib
from dataclasses import dataclass
from fnmatch import fnmatchcase

from psycopg import sql

from tests.upgrade.homes import PARTIES


@dataclass(frozen=True)
class Allowed:
    """What differs without anything having been lost."""

    # Columns that must still exist but may hold other values, and tables that may lose rows.
    changing: frozenset[str] = frozenset()
    # Tables that may have more rows.
    growing: frozenset[str] = frozenset()


_TABLES = """
    SELECT relname::text, ARRAY(
        SELECT attname::text FROM pg_index
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
        WHERE indrelid = pg_class.oid AND indisprimary ORDER BY attnum
    )
    FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace = current_schema()::regnamespace
"""


@dataclass
class Table:
    primary_key: list[str]
    columns: list[str]
    # As JSON, so that a column may get a wider type if its values stay.
    rows: list[dict]

    def rows_by(self, key):
        return {tuple(row[column] for column in key): row for row in self.rows}


def snapshot(home, parties=PARTIES):
    """Every table, under its party and its name."""
    tables = {}
    for party in parties:
        with home.database(party) as connection:
            for name, key in connection.execute(_TABLES).fetchall():
                everything = sql.SQL("SELECT * FROM {}").format(sql.Identifier(name))
                tables[party, name] = _read(connection, everything, key)
    return tables


def _read(connection, query, key):
    header = connection.execute(sql.SQL("SELECT * FROM ({}) t LIMIT 0").format(query)).description
    rows = connection.execute(sql.SQL("SELECT to_jsonb(t.*) FROM ({}) t").format(query))
    return Table(key, [column.name for column in header], [row for (row,) in rows])


def differences(released, home, allowed, *, moved, rebuilt=()):
    """A line for each way in which the home's databases differ from the `released` snapshot."""
    present, found = snapshot(home, {party for party, _ in released}), []
    for (party, name), old in sorted(released.items()):
        if _matches(name, rebuilt):
            continue
        if name in moved:
            with home.database(party) as connection:
                present[party, name] = _read(connection, sql.SQL(moved[name]), old.primary_key)
        lines = _compare(name, old, present.get((party, name)), allowed, rebuilt)
        found += [f"{party}: {line}" for line in lines]
    return found


def _compare(name, old, new, allowed, rebuilt):
    if new is None:
        yield f"table {name} is lost"
        return
    wanted = [column for column in old.columns if not _matches(f"{name}.{column}", rebuilt)]
    lost = [column for column in wanted if column not in new.columns]
    yield from (f"column {name}.{column} is lost" for column in lost)
    if _matches(name, allowed.changing) or set(lost) & set(old.primary_key):
        return

    before, after = old.rows_by(old.primary_key), new.rows_by(old.primary_key)

    def count(keys):
        first = ", ".join(f"{c}={v}" for c, v in zip(old.primary_key, keys[0], strict=True))
        return f"{len(keys)} row(s), first {first}"

    if missing := sorted(before.keys() - after.keys()):
        yield f"table {name} lost {count(missing)}"
    if (added := sorted(after.keys() - before.keys())) and not _matches(name, allowed.growing):
        yield f"table {name} gained {count(added)}"
    if len(after) < len(new.rows):
        yield f"table {name} has several rows for one released key"
    kept = sorted(before.keys() & after.keys())
    for column in wanted:
        if column in lost or _matches(f"{name}.{column}", allowed.changing):
            continue
        if changed := [key for key in kept if before[key][column] != after[key][column]]:
            was, now = (reprlib.repr(rows[changed[0]][column]) for rows in (before, after))
            yield f"column {name}.{column} changed in {count(changed)}: {was} is now {now}"


def _matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)
