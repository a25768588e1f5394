import secrets

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from ppsr_party.api import sealing

LABEL = "key of an experiment"
DIGEST = "substr(sha256(%s || convert_to(external_id, 'UTF8')), 1, 16)"


def name_by_digest(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    # A table cannot be altered while checks of its rows are waiting.
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for experiment in apps.get_model("recommender", "Experiment").objects.all():
        key = secrets.token_bytes(32)
        experiment.sealed_key = sealing.seal(key, LABEL)
        experiment.save(update_fields=["sealed_key"])
        schema_editor.execute(
            f"UPDATE recommender_assignment SET person = {DIGEST} FROM recommender_user AS stored "
            "WHERE stored.id = user_id AND experiment_id = %s",
            [key, experiment.pk],
        )
    schema_editor.execute("SET CONSTRAINTS ALL DEFERRED")


def name_by_user(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for experiment in apps.get_model("recommender", "Experiment").objects.all():
        schema_editor.execute(
            "UPDATE recommender_assignment SET user_id = stored.id FROM recommender_user AS stored "
            f"WHERE person = {DIGEST} AND experiment_id = %s",
            [sealing.unseal(experiment.sealed_key, LABEL), experiment.pk],
        )
    schema_editor.execute("DELETE FROM recommender_assignment WHERE user_id IS NULL")
    schema_editor.execute("SET CONSTRAINTS ALL DEFERRED")


class Migration(migrations.Migration):
    dependencies = [("recommender", "0009_feedback_by_item")]

    operations = [
        migrations.AddField("experiment", "sealed_key", models.BinaryField(null=True)),
        migrations.AddField("assignment", "person", models.BinaryField(null=True)),
        migrations.AlterField(
            "assignment", "user", models.ForeignKey("recommender.user", models.CASCADE, null=True)
        ),
        migrations.RunPython(name_by_digest, name_by_user),
        migrations.AlterField("experiment", "sealed_key", models.BinaryField()),
        migrations.AlterField("assignment", "person", models.BinaryField()),
        migrations.RemoveConstraint("assignment", "assignment_key"),
        migrations.RemoveField("assignment", "user"),
        migrations.AddConstraint(
            "assignment",
            models.UniqueConstraint(fields=("experiment", "person"), name="assignment_key"),
        ),
    ]
