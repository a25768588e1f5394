from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("console", "0001_initial")]

    operations = [
        migrations.AlterField(
            model_name="hourlycount",
            name="kind",
            field=models.CharField(
                choices=[
                    ("batch", "Refused batch"),
                    ("request", "Refused request"),
                    ("error", "Server error"),
                    ("epoch", "Refused epoch"),
                    ("exchange", "Refused exchange"),
                    ("answered", "Answered exchange"),
                    ("connecting", "Step in connecting"),
                    ("connect", "Refused press of Connect"),
                ],
                max_length=10,
            ),
        ),
    ]
