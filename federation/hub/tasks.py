"""The hub's jobs and periodic duties."""

from federation.hub import rounds
from workers.models import Queue
from workers.tasks import every, register

register(Queue.BATCH, {rounds.JOB: rounds.run})
every(10, rounds.start_if_due)
