"""Quality reports in the console."""

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html

from ppsr_party.console import display
from ppsr_party.console.display import Card
from ppsr_party.console.lists import ConsoleAdmin
from recommender.evaluations import Evaluation


@admin.register(Evaluation)
class EvaluationAdmin(ConsoleAdmin):
    section = "Recommendations"
    icon = "monitoring"
    position = 240
    intro = "How the blend compares with plain recommenders, on users held out of training."
    when_empty = "Run `ppsr evaluate` to make one."
    list_display = ["data", "made"]
    fields = ["made"]
    deferred = ["page"]

    @admin.display
    def data(self, report: Evaluation) -> str:
        return report.title

    @admin.display
    def made(self, report: Evaluation) -> str:
        return display.relative(report.created_at)

    def cards(self, request: HttpRequest, row: Evaluation) -> list[Card]:
        # In a sandbox the page has no scripts and no access to the console's session.
        frame = format_html(
            '<iframe sandbox title="Report" srcdoc="{}" style="width:100%;height:75vh"></iframe>',
            row.page,
        )
        return [Card("Report", frame, wide=True)]
