"""The admin site: its dashboard, its pages and its sidebar, from whichever apps are installed."""

from collections import defaultdict
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, reverse
from django.utils.text import capfirst
from unfold.sites import UnfoldAdminSite

from ppsr_party.console import dashboard, pages


class ConsoleSite(UnfoldAdminSite):
    index_title = "Dashboard"
    index_template = "console/page.html"

    def get_urls(self) -> list[URLPattern]:
        return [route for page in pages.registered for route in page.routes()] + super().get_urls()

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().index(request, dashboard.contents(request))


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    """A model's admin that names no section is listed under its app."""
    entries = [(0, "", "Dashboard", "space_dashboard", "index")]
    entries += [
        (page.position, page.section, page.title, page.icon, page.slug)
        for page in pages.registered
        if page.section and request.user.has_perms(page.permissions)
    ]
    for model, each in admin.site._registry.items():
        meta = model._meta
        if each.has_view_permission(request):
            position = getattr(each, "position", pages.Page.position)
            section = getattr(each, "section", "") or str(meta.app_config.verbose_name)
            title = getattr(each, "title", "") or str(capfirst(meta.verbose_name_plural))
            icon = getattr(each, "icon", pages.Page.icon)
            route = f"{meta.app_label}_{meta.model_name}_changelist"
            entries.append((position, section, title, icon, route))
    sections = defaultdict(list)
    for _, section, title, icon, route in sorted(entries):
        sections[section].append({"title": title, "icon": icon, "link": reverse(f"admin:{route}")})
    return [{"title": section, "items": items} for section, items in sections.items()]
