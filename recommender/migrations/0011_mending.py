"""Lists that outlast a broken pairing, links that end at both parties, and one user for a link."""

import django.db.models.functions.datetime
from django.db import migrations, models

# Of the users who share a social id, the one who was stored first keeps it. The others lose it and
# its list, and each gets an entry in the audit log. The panel's row mixed their likes, so it goes.
UNSHARE_LINKS = """
    WITH later AS (
        SELECT id, social_id FROM (
            SELECT id, social_id, row_number() OVER (PARTITION BY social_id ORDER BY id) AS place
            FROM recommender_user WHERE social_id <> ''
        ) AS linked WHERE place > 1
    ), lists AS (
        DELETE FROM recommender_exchange WHERE user_id IN (SELECT id FROM later)
    ), emptied AS (
        UPDATE recommender_member SET social_id = '', "row" = '{}', columns = '{}'
        WHERE social_id IN (SELECT social_id FROM later) RETURNING epoch_id
    ), counted AS (
        UPDATE recommender_epoch SET departures = departures + 1
        WHERE id IN (SELECT epoch_id FROM emptied)
    ), logged AS (
        INSERT INTO ppsr_privacy_auditentry (event, counterpart, subject, details)
        SELECT 'shared link cleared', '', id, '{}' FROM later
    )
    UPDATE recommender_user SET social_id = '' WHERE id IN (SELECT id FROM later);
    -- No index can be made while checks are pending, here or in a restore's later migrations.
    SET CONSTRAINTS ALL IMMEDIATE;
    SET CONSTRAINTS ALL DEFERRED;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0010_assignments_without_users"),
        ("ppsr_privacy", "0003_removals"),
    ]

    operations = [
        migrations.CreateModel(
            name="EndedLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
            ],
        ),
        migrations.AddField(
            model_name="exchange",
            name="allowed_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="provider",
            name="panel_tried",
            field=models.IntegerField(editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(fields=["social_id"], name="exchange_social_id"),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(
                condition=models.Q(("allowed_until__isnull", False)),
                fields=["allowed_until"],
                name="exchange_cut_short",
            ),
        ),
        migrations.RunSQL(UNSHARE_LINKS, migrations.RunSQL.noop),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("social_id", ""), _negated=True),
                fields=("social_id",),
                name="one_user_for_each_social_id",
            ),
        ),
    ]
