"""The only ways in which released data may differ under the present code.

New tables and columns need no mention here. A migration that moves or drops released data
declares that in MOVED or REBUILT, under the last release before it. A name is `table` or
`table.column`, and may hold a `*`.
"""

from dataclasses import replace

from tests.upgrade import filling, since_0_2_0
from tests.upgrade.releases import releases_since
from tests.upgrade.snapshots import Allowed

# For a released table, a query that gives its rows back from where they are kept now, under the
# released column names. Its result is compared as strictly as the table was. For example:
#     "recommender_fact": "SELECT * FROM catalogue_fact",
#     "recommender_item": "SELECT *, NOT visible AS hidden FROM recommender_item",
MOVED = {
    "0.1.0": {
        "recommender_modelversion": """
            SELECT *, (
                SELECT string_agg(content, '' ORDER BY id) FROM recommender_modelpart
                WHERE version_id = version.id
            ) AS arrays FROM recommender_modelversion AS version
        """,
        # The hub's model Seat is now called Admission.
        "django_content_type": """
            SELECT id, app_label, CASE model WHEN 'admission' THEN 'seat' ELSE model END AS model
            FROM django_content_type
        """,
    },
    "0.2.0": {
        # The options of a load are kept with its file, and no longer with its job.
        "workers_job": """
            SELECT (jsonb_populate_record(job, CASE WHEN kind = 'load file' THEN (
                SELECT jsonb_build_object(
                    'arguments', job.arguments || jsonb_build_object('arguments', arguments)
                ) FROM ppsr_records_transfer WHERE job_id = job.id
            ) END)).* FROM workers_job AS job
        """,
        # An ended experiment's counts have another shape, in which they are the credited ones.
        "recommender_experiment": """
            SELECT *, (
                SELECT jsonb_object_agg(variant ->> 'name', jsonb_build_object(
                    'users', sums -> 'click' -> place -> 'users',
                    'click', sums -> 'click' -> place -> 'acted',
                    'cart', sums -> 'cart' -> place -> 'acted',
                    'purchase', sums -> 'purchase' -> place -> 'acted',
                    'revenue', sums -> 'revenue' -> place -> 'total',
                    'revenue_squares', sums -> 'revenue' -> place -> 'squares'
                )) FROM generate_series(0, jsonb_array_length(variants) - 1) AS place,
                    LATERAL (SELECT variants -> place, counts -> 'everyone' -> 'credited')
                        AS own (variant, sums)
                WHERE ended_at IS NOT NULL AND sums -> 'click' -> place -> 'users' <> '0'
            ) AS final_counts FROM recommender_experiment
        """,
    },
}

# Derived data, which a migration may drop or change because the product makes it again.
# Say beside each name what rebuilds it, and test that it does.
REBUILT = {
    "0.1.0": set(),
    "0.2.0": {
        # Their rows were each one person's. The recommender starts a new epoch by itself.
        "*_epoch",
        "osn_provider_member",
        "recommender_member",
        "recommender_storeddecoder",
        # It became a keyed digest, which no query can read. The experiment's test reads it.
        "recommender_assignment.user_id",
    },
}

AFTER_UPGRADE = Allowed(
    changing=frozenset(
        {
            # Each call to the other party writes these.
            "federation_hub_seat.seen_at",
            "federation_member_membership.poll_at",
            "federation_member_membership.trouble",
            "recommender_provider.trouble",
            # `up` moves a party whose port was taken meanwhile, and then pairs again.
            "federation_member_membership.url",
            "recommender_provider.url",
            "recommender_provider.sealed_secret",
            # Every fifteen seconds, a worker counts what has happened since.
            "recommender_countingprogress.credit*",
            # It only tells caches their age.
            "ppsr_records_revision.number",
        }
    ),
    growing=frozenset(
        {
            # Migrations add to these.
            "auth_permission",
            "django_content_type",
            "django_migrations",
            "ppsr_records_revision",
            # A running party adds to these.
            "console_hourlycount",
            "osn_provider_epochstep",
            "ppsr_privacy_auditentry",
            "ppsr_privacy_key",
            "ppsr_privacy_removal",
            "workers_job",
        }
    ),
)
# A restore repeats what came after the backup, and notes that under new keys and times.
_LOGS = {"ppsr_privacy_auditentry", "osn_provider_withdrawal", "recommender_erasure"}
AFTER_RESTORE = Allowed(
    changing=AFTER_UPGRADE.changing
    | {
        # A backup leaves these out.
        "django_migrations",
        "django_session",
        "ppsr_records_transfer*",
        "workers_job.arguments",  # the options of a load, which are kept with its file
        # The hub waits to hear from its members what it has missed.
        "federation_hub_federation.restored_at",
        # A restore seals each private key anew. The tests use the keys afterwards.
        "*.sealed*",
    },
    # What a draw or an exchange has spent outlives a restore.
    growing=AFTER_UPGRADE.growing | {"federation_member_draw", "osn_provider_exchange"} | _LOGS,
)


def moved(release):
    """Where a table has moved twice, the query under the older release decides."""
    later = releases_since(release.version)
    return {name: query for each in later for name, query in MOVED[each.version].items()}


def rebuilt(release):
    return {name for each in releases_since(release.version) for name in REBUILT[each.version]}


def after_upgrade(released):
    """The released tables, once the recommender has heard of any withdrawal that was waiting."""
    tables = _migrated(released.tables)
    if released.release.is_at_least("0.2.0"):
        tables = _unlinked(tables, since_0_2_0.WITHDRAWN_LATE)
        withdrawals = "provider", "osn_provider_withdrawal"
        tables[withdrawals] = replace(tables[withdrawals], rows=[])
    return tables


def after_restore(released):
    """The backup and the carry-over file together give the tables as the release left them."""
    logs = {key: table for key, table in released.backed_up.items() if key[1] in _LOGS}
    return _migrated(released.tables) | logs


def _migrated(tables):
    # Of the users who shared a social id, only the first keeps it and its list.
    tables = _unlinked(tables, filling.TWIN)
    # A sketch stays, but the axes that it was read along have gone with their epoch.
    exchanges = tables["recommender", "recommender_exchange"]
    rows = [row | {"axes": None} if "axes" in row else row for row in exchanges.rows]
    return tables | {("recommender", "recommender_exchange"): replace(exchanges, rows=rows)}


def _unlinked(tables, user_id):
    users = tables["recommender", "recommender_user"]
    exchanges = tables["recommender", "recommender_exchange"]
    [user] = [row for row in users.rows if row["external_id"] == user_id]
    assert user["social_id"]
    user_rows = [row | {"social_id": ""} if row is user else row for row in users.rows]
    exchange_rows = [row for row in exchanges.rows if row["user_id"] != user["id"]]
    return tables | {
        ("recommender", "recommender_user"): replace(users, rows=user_rows),
        ("recommender", "recommender_exchange"): replace(exchanges, rows=exchange_rows),
    }
