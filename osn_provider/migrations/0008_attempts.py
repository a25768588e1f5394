import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("osn_provider", "0007_sign_in")]

    operations = [
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reference", models.UUIDField(help_text="The partner's name for it.")),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("asked", "Asked"),
                            ("refused", "Refused"),
                            ("agreed", "Agreed"),
                            ("redeemed", "Redeemed"),
                        ],
                        default="asked",
                        max_length=10,
                    ),
                ),
                ("request_digest", models.CharField(max_length=64, unique=True)),
                ("code_digest", models.CharField(blank=True, db_index=True, max_length=64)),
                ("return_to", models.CharField(max_length=500)),
                ("sealed_state", models.BinaryField()),
                ("code_challenge", models.CharField(max_length=128)),
                ("account_id", models.CharField(blank=True, db_collation="C", max_length=200)),
                ("sealed_token", models.BinaryField()),
                ("agreed_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "link",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="osn_provider.link",
                    ),
                ),
                (
                    "partner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="osn_provider.partner",
                    ),
                ),
                (
                    "wording",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="osn_provider.wording",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("link", None)), fields=["partner"], name="attempt_open"
                    ),
                    models.Index(fields=["account_id"], name="attempt_account"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("partner", "reference"), name="attempt_key")
                ],
            },
        ),
    ]
