from django.apps import AppConfig


class HubConfig(AppConfig):
    name = "federation.hub"
    label = "federation_hub"
    verbose_name = "Federation"
