from django.apps import AppConfig


class RecordsConfig(AppConfig):
    name = "ppsr_party.records"
    label = "ppsr_records"
    verbose_name = "Data"
