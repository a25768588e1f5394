"""The reports of `ppsr evaluate`, kept for the admin. They hold no user's data."""

from django.db import models
from django.db.models.functions import Now

KEPT = 20


class Evaluation(models.Model):
    title = models.TextField()
    # A whole HTML page.
    page = models.TextField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        verbose_name = "quality report"

    def __str__(self) -> str:
        return f"quality report on {self.title}"

    @classmethod
    def keep(cls, title: str, page: str) -> None:
        cls.objects.create(title=title, page=page)
        cls.objects.exclude(pk__in=cls.objects.order_by("-pk").values("pk")[:KEPT]).delete()
