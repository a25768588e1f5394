from django.contrib.admin.apps import AdminConfig


class ConsoleConfig(AdminConfig):
    default_site = "ppsr_records.admin.site.ConsoleSite"
