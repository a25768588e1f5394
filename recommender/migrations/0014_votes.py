import django.contrib.postgres.fields
from django.db import migrations, models

# Triggers see every writer, and what they note commits together with the rows. A restore drops the
# tables and leaves the function.
NOTE_CHANGES = """
    CREATE OR REPLACE FUNCTION recommender_note_recount() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP = 'TRUNCATE' THEN
            INSERT INTO recommender_recount (users)
            SELECT array_agg("user") FROM recommender_ballot HAVING count(*) > 0;
        ELSE
            INSERT INTO recommender_recount (users)
            SELECT array_agg(DISTINCT user_id) FROM changed WHERE type <> 'impression'
            HAVING count(*) > 0;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER recount_inserted AFTER INSERT ON recommender_feedback
        REFERENCING NEW TABLE AS changed EXECUTE FUNCTION recommender_note_recount();
    CREATE TRIGGER recount_updated_from AFTER UPDATE ON recommender_feedback
        REFERENCING OLD TABLE AS changed EXECUTE FUNCTION recommender_note_recount();
    CREATE TRIGGER recount_updated_to AFTER UPDATE ON recommender_feedback
        REFERENCING NEW TABLE AS changed EXECUTE FUNCTION recommender_note_recount();
    CREATE TRIGGER recount_deleted AFTER DELETE ON recommender_feedback
        REFERENCING OLD TABLE AS changed EXECUTE FUNCTION recommender_note_recount();
    CREATE TRIGGER recount_truncated AFTER TRUNCATE ON recommender_feedback
        EXECUTE FUNCTION recommender_note_recount();
    INSERT INTO recommender_recount (users)
    SELECT array_agg(id) FROM recommender_user HAVING count(*) > 0
"""
# A vacuum that shortened the table would make writes wait, and compressing would slow a load.
TUNE = """
    ALTER TABLE recommender_recount SET (vacuum_truncate = false), ALTER users SET STORAGE EXTERNAL;
    ALTER TABLE recommender_ballot ALTER votes SET STORAGE EXTERNAL;
    ALTER TABLE recommender_votesums ALTER sums SET STORAGE EXTERNAL
"""


def key() -> "models.BigAutoField[int, int]":
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0013_feedback_types"),
    ]

    operations = [
        migrations.CreateModel(
            name="Recount",
            fields=[
                ("id", key()),
                ("users", django.contrib.postgres.fields.ArrayField(models.BigIntegerField())),
            ],
        ),
        migrations.CreateModel(
            name="Ballot",
            fields=[
                ("user", models.BigIntegerField(primary_key=True, serialize=False)),
                ("votes", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="VoteSums",
            fields=[
                ("id", key()),
                ("revision", models.BigIntegerField(db_index=True)),
                ("sums", models.BinaryField()),
                ("is_merged", models.BooleanField(default=False)),
                ("weights", models.TextField()),
            ],
        ),
        migrations.RunSQL([TUNE], migrations.RunSQL.noop),
        migrations.RunSQL([NOTE_CHANGES], "DROP FUNCTION recommender_note_recount CASCADE"),
    ]
