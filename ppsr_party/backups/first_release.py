"""What a backup of release 0.1.0 can hold.

Such a file is a plain ZIP archive, which anyone can write. So it is taken for no more than that
release could have put in it.
"""

from collections.abc import Collection

Migration = tuple[str, str]

_DJANGO_APPS = {"admin", "auth", "contenttypes", "sessions"}
_SHARED_APPS = {"ppsr_api", "ppsr_privacy", "ppsr_records", "workers"}
_PARTIES_APPS = {"federation_hub", "federation_member", "osn_provider", "recommender"}
_ONLY_MIGRATION = "0001_initial"


def had(migration: Migration) -> bool:
    """Whether release 0.1.0 had this migration."""
    app, name = migration
    return app in _DJANGO_APPS or (app in _SHARED_APPS | _PARTIES_APPS and name == _ONLY_MIGRATION)


def is_its_schema(migrations: Collection[Migration]) -> bool:
    """Whether a party of release 0.1.0 could have had just these migrations."""
    apps = {app for app, _ in migrations}
    has_a_party = bool(apps & _PARTIES_APPS)
    return all(map(had, migrations)) and apps >= _DJANGO_APPS | _SHARED_APPS and has_a_party
