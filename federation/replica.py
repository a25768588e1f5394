"""A replica of the ledger in PostgreSQL. The hub and each member keep one, in their own tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import msgspec
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast

from ppsr.ledger import history, signing
from ppsr.ledger.state import State
from ppsr.ledger.statements import NAME_PATTERN, Entry, Record, Statement, Violation, decode


def _from_statement(key: str, field: "models.Field[Any, Any]") -> models.GeneratedField:
    claim = models.Func(
        Cast("body", models.JSONField()),
        template="(%(expressions)s #> '{claim,statement}')",
        output_field=models.JSONField(),
    )
    value = Cast(KeyTextTransform(key, claim), field)
    return models.GeneratedField(expression=value, output_field=field, db_persist=True)


class StoredEntry(models.Model):
    index = models.IntegerField(primary_key=True)
    # RFC 8785 JSON: the very bytes of the leaf.
    body = models.TextField()
    # On the head that this entry ends.
    signatures = models.JSONField()
    kind = _from_statement("kind", models.TextField())
    round = _from_statement("round", models.IntegerField())

    class Meta:
        abstract = True
        verbose_name = "ledger entry"
        verbose_name_plural = "ledger entries"
        indexes = [models.Index(name="%(app_label)s_round", fields=["round"])]

    def __str__(self) -> str:
        return f"entry {self.index}"

    @property
    def entry(self) -> Entry:
        return decode(Entry, self.body)

    @property
    def statement(self) -> Statement:
        return self.entry.claim.statement

    def record(self) -> Record:
        try:
            entry = self.entry
            if signing.canonical(entry) != self.body.encode():
                raise Violation("It is not in canonical form.")
            record = decode(Record, msgspec.json.encode(Record(entry, self.signatures)))
        except Violation as error:
            raise Violation(f"Entry {self.index}: {error}") from None
        if entry.index != self.index:
            raise Violation(f"Entry {min(entry.index, self.index)}: It is out of its place.")
        return record


class Replica(models.Model):
    """There is at most one row. Whoever adds entries locks it."""

    ENTRIES: ClassVar[type[Any]]
    IF_MISSING: ClassVar[str]

    # The `State` after the last entry, so that no one replays the ledger to add to it.
    snapshot = models.BinaryField()
    # The size of the latest head that more than two thirds have signed.
    cosigned_size = models.IntegerField(default=0, db_column="counted")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.state().genesis.name

    @classmethod
    def current(cls, *, locked: bool = False) -> Self:
        rows = cls._default_manager.select_for_update() if locked else cls._default_manager.all()
        if (found := rows.first()) is None:
            raise ValidationError(cls.IF_MISSING)
        return found

    def state(self) -> State:
        return msgspec.msgpack.decode(self.snapshot, type=State)

    def keep(self, state: State) -> None:
        self.snapshot = msgspec.msgpack.encode(state)

    def add(self, state: State, record: Record) -> None:
        """Stores the record that `state` has just been extended by. Then `keep` the state."""
        body = signing.canonical(record.entry).decode()
        self.ENTRIES.objects.create(
            index=record.entry.index, body=body, signatures=record.signatures
        )
        if history.is_cosigned(state, record.signatures):
            self.cosigned_size = state.size

    def cosign(self, state: State, signatures: Mapping[str, str]) -> None:
        """Checks and stores those signatures on the latest head that are new."""
        last = self.ENTRIES.objects.get(index=state.size - 1)
        if new := dict(signatures.items() - last.signatures.items()):
            history.check_signatures(state, new)
            last.signatures |= new
            last.save(update_fields=["signatures"])
            if history.is_cosigned(state, last.signatures):
                self.cosigned_size = state.size
                self.save(update_fields=["cosigned_size"])

    def records(self, start: int = 0, stop: int = 2**31 - 1) -> Iterator[Record]:
        rows = self.ENTRIES.objects.filter(index__gte=start, index__lt=stop).order_by("index")
        return (row.record() for row in rows)

    def cosigned_records(self) -> list[Record]:
        if not self.cosigned_size:
            raise ValidationError("The members have not co-signed a head yet.")
        return list(self.records(stop=self.cosigned_size))


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValidationError(
            "A member's name has up to 30 lower-case letters, digits and hyphens, "
            "and starts with a letter."
        )
    return name
