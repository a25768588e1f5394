"""A member's jobs and periodic duties."""

from federation.member import polling, previews
from workers.models import Queue
from workers.tasks import every, register

register(Queue.BATCH, {polling.JOB: polling.do_duties, previews.JOB: previews.prepare})
every(polling.POLL_SECONDS, polling.poll)
