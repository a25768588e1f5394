"""What a member carries over a restore."""

from federation.member import rosters
from ppsr_party.backups import carrying

# Only what a draw has spent, which the database of an earlier release can give too.
_COLUMNS = "id, cohort_id, users, terms, upload, sealed_keys, roster, digests, created_at"

carrying.carry(
    "federation_member_draw",
    f"SELECT {_COLUMNS} FROM federation_member_draw",
    f"INSERT INTO federation_member_draw ({_COLUMNS}) SELECT * FROM {{carried}}"
    " ON CONFLICT DO NOTHING",
    # Merges since the backup have put other ids on a draw's roster, and both lists hold.
    """
    UPDATE federation_member_draw AS own SET roster = own.roster || carried.roster
    FROM (SELECT id, string_agg(roster, '') AS roster FROM {carried} GROUP BY id) AS carried
    WHERE own.id = carried.id AND carried.roster IS NOT NULL
    """,
)
carrying.carry(
    "federation_member_draw_features",
    "SELECT cohort_id, features FROM federation_member_draw WHERE features <> '[]'",
    "UPDATE federation_member_draw AS own SET features = carried.features"
    " FROM {carried} AS carried WHERE own.cohort_id = carried.cohort_id",
)
carrying.restored.connect(rosters.follow_restore)
