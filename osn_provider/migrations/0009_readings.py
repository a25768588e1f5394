from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("osn_provider", "0008_attempts")]

    operations: list[migrations.operations.base.Operation] = []
