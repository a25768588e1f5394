from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("osn_provider", "0007_sign_in")]

    operations: list[migrations.operations.base.Operation] = []
