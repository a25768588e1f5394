import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0008_compact_answers"),
    ]

    operations = [
        migrations.AlterField(
            model_name="feedback",
            name="item",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, to="recommender.item"
            ),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(fields=["item", "user"], name="feedback_item"),
        ),
    ]
