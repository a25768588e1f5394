from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("osn_provider", "0006_connections"),
    ]

    operations = [
        migrations.AddField(
            model_name="signinserver",
            name="claim",
            field=models.CharField(blank=True, default="", max_length=200),
        ),
        migrations.AddField(
            model_name="signinserver",
            name="failed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="signinserver",
            name="is_on",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="signinserver",
            name="last_error",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="signinserver",
            name="scope",
            field=models.CharField(blank=True, default="", max_length=500),
        ),
    ]
