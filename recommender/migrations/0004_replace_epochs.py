"""Replaces the first release's epochs with one under a new key. Stored lists serve meanwhile."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def replace_epochs(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    epochs, jobs = (
        apps.get_model("recommender.Epoch").objects,
        apps.get_model("workers.Job").objects,
    )
    if epochs.exists():
        jobs.create(kind="freeze epoch", queue="batch", arguments={"new_key": True})
    schema_editor.execute("DELETE FROM recommender_member")
    epochs.all().delete()
    # An exchange that was under way starts again, and its job finds it by the job's own key.
    unfinished = apps.get_model("recommender.Exchange").objects.filter(items=None)
    unfinished.update(slots=None, blinding=None)
    jobs.filter(kind="exchange", finished_at=None).update(arguments={})
    # A restore runs later migrations in this same transaction.
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    schema_editor.execute("SET CONSTRAINTS ALL DEFERRED")


class Migration(migrations.Migration):
    dependencies = [("recommender", "0003_sketches"), ("workers", "0001_initial")]

    operations = [migrations.RunPython(replace_epochs, migrations.RunPython.noop)]
