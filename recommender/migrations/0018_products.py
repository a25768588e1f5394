from django.contrib.postgres.functions import TransactionNow
from django.db import migrations, models

# A user has one vote on a product, so those who have voted on an item that changes its group are
# counted again. A restore drops the table and leaves the function.
NOTE_REGROUPING = """
    CREATE OR REPLACE FUNCTION recommender_note_regrouping() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO recommender_recount (users)
        SELECT array_agg(DISTINCT user_id) FROM recommender_feedback
        WHERE item_id = NEW.id AND type <> 'impression' HAVING count(*) > 0;
        RETURN NULL;
    END $$;
    CREATE TRIGGER recount_regrouped AFTER UPDATE OF group_id ON recommender_item FOR EACH ROW
        WHEN (OLD.group_id <> NEW.group_id) EXECUTE FUNCTION recommender_note_regrouping()
"""


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0017_awaited_lists"),
    ]

    operations = [
        migrations.AddField(
            model_name="item",
            name="created_at",
            field=models.DateTimeField(db_default=TransactionNow(), editable=False),
        ),
        migrations.RunSQL([NOTE_REGROUPING], "DROP FUNCTION recommender_note_regrouping CASCADE"),
    ]
