from django.apps import AppConfig


class ApiConfig(AppConfig):
    name = "ppsr_party.api"
    label = "ppsr_api"
    verbose_name = "Access"
