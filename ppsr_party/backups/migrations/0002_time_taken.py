from datetime import timedelta

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ppsr_backups", "0001_initial")]

    operations = [
        migrations.AddField("carryoverfile", "took", models.DurationField(default=timedelta))
    ]
