from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ppsr_privacy", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="key",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("weights", "The provider's Paillier key"),
                    ("rows", "The recommender's Paillier key, for stored rows"),
                    ("bases", "The provider's bases, for the proofs of stored rows"),
                    ("identity", "The provider's identity, which partners pin"),
                ],
                max_length=10,
            ),
        ),
    ]
