import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("osn_provider", "0008_attempts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Revocation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_token", models.BinaryField()),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "due_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("last_error", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField(
            model_name="account",
            name="is_fed",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.AddField(
            model_name="follow",
            name="is_fed",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.AddField(
            model_name="post",
            name="is_fed",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.AddField(
            model_name="reaction",
            name="is_fed",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_token", models.BinaryField()),
                ("due_at", models.DateTimeField(db_index=True, verbose_name="next reading")),
                ("read_at", models.DateTimeField(null=True, verbose_name="last read")),
                ("follows_read_at", models.DateTimeField(null=True)),
                ("follow_count", models.IntegerField(default=0)),
                ("next_page", models.TextField(blank=True)),
                (
                    "follows_so_far",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("posts_are_hidden", models.BooleanField(default=False)),
                ("failures", models.IntegerField(default=0)),
                ("last_error", models.TextField(blank=True)),
                (
                    "account",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, to="osn_provider.account"
                    ),
                ),
            ],
        ),
    ]
