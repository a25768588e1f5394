"""Unfold's classes, which declare no types, typed as the Django classes that they extend."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from django.contrib.admin import AdminSite, ModelAdmin
    from django.contrib.admin.views.main import ChangeList
    from django.contrib.auth.forms import AuthenticationForm
else:
    from unfold.admin import ModelAdmin
    from unfold.forms import AuthenticationForm
    from unfold.sites import UnfoldAdminSite as AdminSite
    from unfold.views import ChangeList

__all__ = ["AdminSite", "AuthenticationForm", "ChangeList", "ModelAdmin"]
