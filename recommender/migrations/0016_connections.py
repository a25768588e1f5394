import uuid

import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0015_outcomes"),
    ]

    operations = [
        migrations.CreateModel(
            name="UnsettledRedemption",
            fields=[
                ("reference", models.UUIDField(primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ConnectionAttempt",
            fields=[
                (
                    "reference",
                    models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False),
                ),
                ("user_id", models.CharField(db_collation="C", max_length=200)),
                ("state_digest", models.CharField(max_length=64, unique=True)),
                ("sealed_verifier", models.BinaryField()),
                ("return_to", models.CharField(max_length=500)),
                ("provider_url", models.CharField(max_length=500)),
                ("issuer", models.CharField(max_length=500)),
                ("callback_digest", models.CharField(blank=True, max_length=64)),
                ("outcome", models.CharField(blank=True, max_length=20)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["user_id"], name="connection_attempt_user")],
            },
        ),
    ]
