from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("osn_provider", "0006_connections")]

    operations: list[migrations.operations.base.Operation] = []
