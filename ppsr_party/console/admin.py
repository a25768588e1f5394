"""Jobs in the console."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, Min, Q
from django.db.models.functions import Now
from django.http import HttpRequest

from ppsr_party.console import dashboard, display
from ppsr_party.console.display import Card, Menu, Tone, column
from ppsr_party.console.lists import ConsoleAdmin
from ppsr_party.console.pages import Operation
from workers import jobs
from workers.models import Job

TONES: dict[str, Tone] = {"queued": "plain", "running": "busy", "done": "good", "failed": "bad"}


class Retry(Operation):
    slug = "retry"
    title = "Retry"
    explanation = "The job goes back into its queue and starts from the beginning."

    @classmethod
    def applies_to(cls, row: Job) -> bool:
        return row.state == Job.State.FAILED

    def perform(self, **values: Any) -> str:
        return "The job is queued again." if jobs.retry(self.row) else "It was already retried."


@admin.register(Job)
class JobAdmin(ConsoleAdmin[Job]):
    menu = Menu(800, "Operations", "pending_actions")
    intro = "The workers' tasks, newest first. Finished ones are deleted after some days."
    when_empty = "Trainings and exchanges appear here when they are queued."
    row_operations = [Retry]
    list_display = ["job", "status", "how_far", "created_at", "attempts", "problem"]
    list_filter = ["state", "queue"]
    fields = ["status", "how_far", "queue", "priority", "attempts", "created_at", "finished_at"]
    problem = column("error", "error", display.excerpt)

    def job(self, job: Job) -> str:
        return str(job)

    def status(self, job: Job) -> str:
        return display.badge(job.state, TONES[job.state])

    @admin.display(description="progress")
    def how_far(self, job: Job) -> str:
        if job.state == Job.State.DONE:
            return display.bar(1, "100%")
        return display.bar(job.progress, f"{job.progress:.0%} {job.stage}")

    def cards(self, request: HttpRequest, row: Job) -> list[Card]:
        parts = {"Error": row.error, "Arguments": row.arguments, "Result": row.result}
        return [
            Card(title, display.readable(part), wide=True) for title, part in parts.items() if part
        ]

    def is_changing(self, row: Job) -> bool:
        return row.finished_at is None


@dashboard.card("workers.view_job", position=30)
def queue() -> Card:
    states = [Job.State.QUEUED, Job.State.RUNNING, Job.State.FAILED]
    found = Job.objects.filter(state__in=states).aggregate(
        **{state.value: Count("pk", filter=Q(state=state)) for state in states},
        oldest=Min("due_at", filter=Q(state=Job.State.QUEUED, due_at__lte=Now())),
    )
    url = display.url_of(Job, "changelist")
    counts = {
        state.label: display.link(f"{found[state]:,}", f"{url}?state__exact={state}")
        for state in states
    }
    return Card("Queue", display.facts(counts | {"Oldest waiting": found["oldest"]}), url)
