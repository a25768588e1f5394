from django.apps import AppConfig


class MemberConfig(AppConfig):
    name = "federation.member"
    label = "federation_member"
    verbose_name = "Federation"
