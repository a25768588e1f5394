from django.apps import AppConfig


class PrivacyConfig(AppConfig):
    name = "ppsr_party.privacy"
    label = "ppsr_privacy"
    verbose_name = "Privacy"
