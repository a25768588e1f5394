from django.apps import AppConfig


class MemberConfig(AppConfig):
    name = "federation.member"
    label = "federation_member"
    verbose_name = "Federation"

    def ready(self) -> None:
        from federation.member import rosters
        from federation.member.serving import EXTENSION
        from recommender import sources, users

        sources.register(EXTENSION)
        users.merged.connect(rosters.follow_merge)
        users.erased.connect(rosters.forget)
