from django.db import migrations, models

# Earlier rows become standing records, or occurrences if they cite an answer. The attribute
# `group_id` becomes the field, unless its value cannot be an id: that one is kept under a new name.
MOVE = """
    UPDATE recommender_feedback SET occurrence = '|' || answer_id || '|' WHERE answer_id IS NOT NULL;
    UPDATE recommender_item
    SET group_id = attributes ->> 'group_id', attributes = attributes - 'group_id'
    WHERE jsonb_typeof(attributes -> 'group_id') IN ('string', 'number')
        AND attributes ->> 'group_id' ~ '^[^[:cntrl:]]{1,200}$';
    UPDATE recommender_item
    SET attributes = (attributes - 'group_id')
        || jsonb_build_object('former_group_id', attributes -> 'group_id')
    WHERE attributes ? 'group_id';
    SET CONSTRAINTS ALL IMMEDIATE;
    SET CONSTRAINTS ALL DEFERRED
"""


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0001_initial"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="feedback",
            name="feedback_key",
        ),
        migrations.AddField(
            model_name="feedback",
            name="occurrence",
            field=models.TextField(blank=True, db_collation="C", editable=False),
        ),
        migrations.AddField(
            model_name="feedback",
            name="order_id",
            field=models.CharField(blank=True, db_collation="C", max_length=200),
        ),
        migrations.AddField(
            model_name="feedback",
            name="price",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="feedback",
            name="quantity",
            field=models.FloatField(default=1),
        ),
        migrations.AddField(
            model_name="feedback",
            name="untimed",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="item",
            name="group_id",
            field=models.CharField(blank=True, db_collation="C", max_length=200),
        ),
        migrations.AlterField(
            model_name="feedback",
            name="type",
            field=models.CharField(
                choices=[
                    ("rating", "rating"),
                    ("like", "like"),
                    ("purchase", "purchase"),
                    ("play", "play"),
                    ("view", "view"),
                    ("dislike", "dislike"),
                    ("click", "click"),
                    ("cart", "cart"),
                    ("return", "return"),
                ],
                max_length=10,
            ),
        ),
        migrations.RunSQL([MOVE], migrations.RunSQL.noop),
        migrations.AddConstraint(
            model_name="feedback",
            constraint=models.UniqueConstraint(
                fields=("user", "item", "type", "occurrence"), name="feedback_key"
            ),
        ),
    ]
