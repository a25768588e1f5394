from django.apps import AppConfig


class ApiConfig(AppConfig):
    name = "ppsr_api"
    verbose_name = "Access"
