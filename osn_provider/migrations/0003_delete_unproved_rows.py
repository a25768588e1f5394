"""The first release's rows came with no proof. Each partner uploads a new epoch by itself."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("osn_provider", "0002_sketches")]

    operations = [
        migrations.RunSQL(
            [
                "DELETE FROM osn_provider_member",
                "DELETE FROM osn_provider_epoch",
                # A restore runs later migrations in this same transaction.
                "SET CONSTRAINTS ALL IMMEDIATE",
                "SET CONSTRAINTS ALL DEFERRED",
            ]
        )
    ]
