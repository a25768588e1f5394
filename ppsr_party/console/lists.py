"""A model's list and its rows' pages. They only show: every change is an Operation."""

from collections.abc import Sequence
from typing import Any

from django.contrib.admin import ShowFacets
from django.db.models import BinaryField, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst
from unfold.admin import ModelAdmin
from unfold.views import ChangeList

from ppsr_party.console.counting import BoundedPaginator
from ppsr_party.console.display import Card, url_of
from ppsr_party.console.pages import Operation, Page, offered


class BoundedList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        # Unless these agree, the heading gives the bounded count as if it were the total.
        self.full_result_count = self.result_count


class ConsoleAdmin(ModelAdmin):
    # Its place in the sidebar. The title defaults to the model's, and the section to the app's.
    title = ""
    section = ""
    icon = Page.icon
    position = Page.position
    # Whether the dashboard shows how many rows there are.
    counted = False
    intro = ""
    when_empty = ""
    operations: Sequence[type[Operation]] = ()
    row_operations: Sequence[type[Operation]] = ()
    # Large columns that no page shows. Binary ones are never loaded anyway.
    deferred: Sequence[str] = ()

    actions = None
    ordering: Sequence[str] = ("-pk",)
    sortable_by: Sequence[str] = ()
    paginator = BoundedPaginator
    list_per_page = 50
    list_max_show_all = 0
    show_full_result_count = False
    show_facets = ShowFacets.NEVER
    change_list_template = "console/list.html"
    change_form_template = "console/row.html"

    def cards(self, request: HttpRequest, row: Any) -> list[Card]:
        """What a row's page shows below its `fields`."""
        return []

    def is_changing(self, row: Any) -> bool:
        """While it is, the row's page reloads itself."""
        return False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return BoundedList

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        binary = [field.name for field in self.opts.fields if isinstance(field, BinaryField)]
        return super().get_queryset(request).defer(*binary, *self.deferred)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet, search_term: str
    ) -> tuple[QuerySet, bool]:
        """The term is one id, spaces and all. `search_fields` are lookups, or foreign keys.

        A key is looked up first, since no index serves an OR across two joins.
        """
        if not (term := search_term.strip()):
            return queryset, False
        references = {field.name: field.related_model for field in self.opts.fields}
        found = Q()
        for name in self.search_fields:
            if target := references.get(name):
                named = target._default_manager.filter(external_id=term)
                found |= Q((f"{name}__in", list(named.values_list("pk", flat=True))))
            else:
                found |= Q((name, term))
        return queryset.filter(found), False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Django would filter on any column, which lets a hidden one be guessed bit by bit."""
        names = [field.name for field in self.opts.fields if field.is_relation]
        names += [getattr(each, "parameter_name", each) for each in self.list_filter]
        return lookup.removesuffix("__exact").removesuffix("__id") in names

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}"
        routes = []
        for prefix, operations in (("", self.operations), ("<object_id>/", self.row_operations)):
            for each in operations:
                view = each.as_view(model=self.model, owner=self, home=f"admin:{name}_changelist")
                guarded = self.admin_site.admin_view(view)
                routes.append(path(f"{prefix}{each.slug}/", guarded, name=f"{name}_{each.slug}"))
        return routes + super().get_urls()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        buttons = [
            (each, url_of(self.model, each.slug))
            for each in offered(request, self.operations, self.model)
        ]
        title = self.title or capfirst(self.opts.verbose_name_plural)
        context = {"title": title, "intro": self.intro, "buttons": buttons}
        return super().changelist_view(request, context | (extra_context or {}))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], **options: Any
    ) -> HttpResponse:
        row = options["obj"]
        context["buttons"] = [
            (each, url_of(row, each.slug, row.pk))
            for each in offered(request, self.row_operations, self.model, row)
        ]
        context |= {"cards": self.cards(request, row), "reloads": self.is_changing(row)}
        return super().render_change_form(request, context, **options)
