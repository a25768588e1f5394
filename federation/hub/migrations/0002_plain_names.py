"""Plainer names in Python. Tables and columns keep theirs."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("federation_hub", "0001_initial")]

    operations = [
        migrations.AlterField(
            "federation", "counted", models.IntegerField(default=0, db_column="counted")
        ),
        migrations.RenameField("federation", "counted", "cosigned_size"),
        migrations.AlterModelTable("seat", "federation_hub_seat"),
        migrations.RenameModel("Seat", "Admission"),
    ]
