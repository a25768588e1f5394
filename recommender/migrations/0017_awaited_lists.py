from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0016_connections"),
    ]

    operations = [
        migrations.CreateModel(
            name="AwaitedList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("social_id", models.CharField(db_collation="C", max_length=200)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("social_id",), name="awaited_list_key")
                ],
            },
        ),
    ]
