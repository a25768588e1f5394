"""Plainer names in Python. Tables and columns keep theirs."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("federation_member", "0001_initial")]

    operations = [
        migrations.AlterField(
            "membership", "counted", models.IntegerField(default=0, db_column="counted")
        ),
        migrations.RenameField("membership", "counted", "cosigned_size"),
        migrations.AlterField(
            "membership", "trouble", models.TextField(blank=True, db_column="trouble")
        ),
        migrations.RenameField("membership", "trouble", "last_error"),
    ]
