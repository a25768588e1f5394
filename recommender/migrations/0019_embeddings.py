import django.contrib.postgres.fields
from django.db import migrations, models

# The name used to be free for an attribute. What is no list of numbers stays one, renamed.
MOVE_EMBEDDINGS = """
    UPDATE recommender_item SET attributes = attributes - 'embedding', embedding = ARRAY(
        SELECT jsonb_array_elements_text(attributes -> 'embedding')::float8
    ) WHERE CASE WHEN jsonb_typeof(attributes -> 'embedding') = 'array' THEN
        jsonb_array_length(attributes -> 'embedding') BETWEEN 2 AND 8192 AND NOT jsonb_path_exists(
            attributes, 'strict $.embedding[*] ? (@.type() != "number" || @.abs() > 1e15)'
        )
    END;
    UPDATE recommender_item
    SET attributes = (attributes - 'embedding')
        || jsonb_build_object('former_embedding', attributes -> 'embedding')
    WHERE attributes ? 'embedding';
"""
MOVE_THEM_BACK = """
    UPDATE recommender_item
    SET attributes = attributes || jsonb_build_object('embedding', embedding)
    WHERE embedding <> '{}'
"""


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0018_products"),
    ]

    operations = [
        migrations.AddField(
            model_name="epoch",
            name="last_feedback_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="item",
            name="embedding",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.FloatField(), blank=True, db_default=[], default=list
            ),
        ),
        migrations.RunSQL([MOVE_EMBEDDINGS], [MOVE_THEM_BACK]),
    ]
