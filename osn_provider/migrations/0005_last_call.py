import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("osn_provider", "0004_pinned_identity"),
    ]

    operations = [
        migrations.AddField(
            model_name="partner",
            name="former_digests",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=64),
                db_default=[],
                default=list,
                editable=False,
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="partner",
            name="last_call_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="partner",
            name="renewed_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
    ]
