from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0012_groups"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeedbackType",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=40)),
                ("weight", models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name="feedback",
            name="line_id",
            field=models.CharField(
                blank=True, db_collation="C", db_default="", default="", max_length=200
            ),
        ),
        migrations.AlterField(
            model_name="feedback",
            name="type",
            field=models.CharField(max_length=40),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(
                condition=models.Q(("type", "impression"), _negated=True),
                fields=["user", "item"],
                name="feedback_history",
            ),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(
                condition=models.Q(("type", "impression")),
                fields=["user", "timestamp"],
                name="feedback_impression",
            ),
        ),
        migrations.AddConstraint(
            model_name="feedbacktype",
            constraint=models.UniqueConstraint(fields=("name",), name="feedback_type_key"),
        ),
    ]
