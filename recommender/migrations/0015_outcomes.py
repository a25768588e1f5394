from typing import Any

from django.apps.registry import Apps
from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models.functions import Now

# When each person was first served is not known. The start of the experiment treats every variant
# alike, which the time of their oldest answer in the log would not.
FILL = """
    SET CONSTRAINTS ALL IMMEDIATE;
    UPDATE recommender_assignment SET assigned_at = started_at
    FROM recommender_experiment AS experiment WHERE experiment.id = experiment_id;
    UPDATE recommender_experiment SET rules = scenario.rules
    FROM recommender_scenario AS scenario WHERE scenario.id = scenario_id AND ended_at IS NULL;
    UPDATE recommender_experiment SET counted_at = ended_at, count_after = NULL
    WHERE ended_at IS NOT NULL;
    SET CONSTRAINTS ALL DEFERRED;
"""


def sums_of(counted: dict[str, float], measure: str) -> dict[str, float]:
    acted = counted.get("purchase" if measure == "revenue" else measure, 0)
    squares = counted.get("revenue_squares", 0) if measure == "revenue" else acted
    users, total = counted.get("users", 0), counted.get(measure, 0)
    return {"users": users, "acted": acted, "total": total, "squares": squares}


def reshape_counts(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """An ended experiment has only what was credited, so that stands for its other figures too."""
    for experiment in apps.get_model("recommender", "Experiment").objects.exclude(ended_at=None):
        variants = [experiment.counts.get(each["name"], {}) for each in experiment.variants]
        credited: dict[str, Any] = {
            measure: [sums_of(each, measure) for each in variants]
            for measure in ("click", "cart", "purchase", "revenue")
        }
        overall = credited | {"metric": credited[experiment.metric]}
        totals = {"overall": overall, "credited": credited, "compared": overall}
        experiment.counts = {"everyone": totals, "newcomers": None}
        experiment.save(update_fields=["counts"])


class Migration(migrations.Migration):
    dependencies = [("recommender", "0014_votes")]

    operations = [
        migrations.RenameField("experiment", "final_counts", "counts"),
        migrations.AlterField("experiment", "metric", models.CharField(max_length=50)),
        migrations.AddField("experiment", "rules", models.JSONField(default=dict)),
        migrations.AddField("experiment", "counted_at", models.DateTimeField(null=True)),
        migrations.AddField(
            "experiment", "count_after", models.DateTimeField(null=True, db_default=Now())
        ),
        migrations.AddField("experiment", "last_feedback_pk", models.BigIntegerField(null=True)),
        migrations.AddField("assignment", "assigned_at", models.DateTimeField(db_default=Now())),
        migrations.AddField("assignment", "is_newcomer", models.BooleanField(db_default=False)),
        migrations.AddField("assignment", "before", ArrayField(models.FloatField(), null=True)),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
        migrations.RunPython(reshape_counts, migrations.RunPython.noop),
    ]
