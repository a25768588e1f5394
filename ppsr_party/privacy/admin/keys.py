from typing import Any

from django.contrib import admin
from django.db.models import Exists, Func, IntegerField, OuterRef, QuerySet
from django.http import HttpRequest

from ppsr_party.console import display
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.console.pages import Operation
from ppsr_party.privacy.models import Key


@admin.register(Key)
class KeyAdmin(ConsoleAdmin):
    title = "Encryption keys"
    section = "Exchange"
    icon = "encrypted"
    position = 350
    intro = "Private keys are stored sealed and never shown. A replaced one goes once it is unused."
    when_empty = "Each key is made when it is first needed."
    operations: list[type[Operation]] = []
    list_display = ["purpose", "status", "bits", "short_fingerprint", "created_at"]
    fields = ["purpose", "status", "bits", "fingerprint", "created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        newer = Key.objects.filter(purpose=OuterRef("purpose"), pk__gt=OuterRef("pk"))
        size = Func("public", function="bit_length", output_field=IntegerField())
        return super().get_queryset(request).annotate(is_replaced=Exists(newer), size=size)

    @admin.display
    def status(self, key: Any) -> str:
        return display.badge("replaced") if key.is_replaced else display.badge("current", "good")

    @admin.display
    def bits(self, key: Any) -> int:
        return key.size

    @admin.display(description="fingerprint")
    def short_fingerprint(self, key: Key) -> str:
        return display.code(f"{key}…")


def rotation(operation: type[Operation]) -> type[Operation]:
    """Each party says how its own keys are replaced."""
    KeyAdmin.operations.append(operation)
    return operation
