"""Deletes the rows and decoders that were made from people's own likes. Stored lists serve on."""

from django.apps.registry import Apps
from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def replace_epochs(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    epochs = apps.get_model("recommender.Epoch").objects.exclude(method="direct")
    freezes = apps.get_model("workers.Job").objects.filter(kind="freeze epoch", finished_at=None)
    # Every epoch has a new key now, so none is asked for.
    is_queued = freezes.update(arguments={})
    if epochs.exists() and not is_queued:
        freezes.create(kind="freeze epoch", queue="batch", arguments={})
    apps.get_model("recommender.Member").objects.filter(epoch__in=epochs).delete()
    epochs.delete()
    # Their sketches cannot be read any more, so a training asks for those that it needs again.
    apps.get_model("recommender.Exchange").objects.exclude(axes=None).update(axes=None)
    # A restore runs later migrations in this same transaction.
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    schema_editor.execute("SET CONSTRAINTS ALL DEFERRED")


class Migration(migrations.Migration):
    dependencies = [("recommender", "0011_mending")]

    operations = [
        migrations.CreateModel(
            name="TasteGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("users", ArrayField(base_field=models.BigIntegerField(), size=None)),
                ("likes_when_placed", ArrayField(base_field=models.IntegerField(), size=None)),
            ],
        ),
        migrations.RunPython(replace_epochs, migrations.RunPython.noop),
    ]
