"""A draw is now one cohort. Those of the first release have no cohort id, and are never sent."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("federation_member", "0002_plain_names")]

    operations = [
        migrations.AddField("draw", "cohort_id", models.CharField(max_length=32, default="")),
        migrations.AddField("draw", "users", models.IntegerField(default=0)),
        migrations.AlterField("draw", "roster", models.BinaryField(null=True, db_column="roster")),
        migrations.RenameField("draw", "roster", "user_digests"),
    ]
