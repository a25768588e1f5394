from django.apps import AppConfig


class ProviderConfig(AppConfig):
    name = "osn_provider"
    verbose_name = "Provider"
