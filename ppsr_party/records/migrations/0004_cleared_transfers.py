from django.db import migrations, models

# A job outlives its file, and the options of a load may name a person.
MOVE_ARGUMENTS = """
    UPDATE ppsr_records_transfer AS transfer SET arguments = job.arguments -> 'arguments'
    FROM workers_job AS job
    WHERE job.id = transfer.job_id AND job.kind = 'load file' AND job.arguments ? 'arguments';
    UPDATE workers_job SET arguments = arguments - 'arguments' WHERE kind = 'load file';
"""


class Migration(migrations.Migration):
    dependencies = [("ppsr_records", "0003_lanes")]

    operations = [
        migrations.AddField(
            model_name="transfer", name="arguments", field=models.JSONField(default=list)
        ),
        migrations.AddField(
            model_name="transfer", name="is_cleared", field=models.BooleanField(default=False)
        ),
        migrations.RunSQL(MOVE_ARGUMENTS, migrations.RunSQL.noop),
    ]
