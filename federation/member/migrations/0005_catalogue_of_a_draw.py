from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("federation_member", "0004_kept_files")]

    operations = [migrations.AddField("draw", "catalogue", models.BinaryField(null=True))]
