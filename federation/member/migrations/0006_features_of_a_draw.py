from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("federation_member", "0005_catalogue_of_a_draw")]

    operations = [
        migrations.AddField("draw", "features", models.JSONField(default=list, db_default=[]))
    ]
