from django.contrib.admin.apps import AdminConfig


class ConsoleConfig(AdminConfig):
    """Takes the place of Django's admin app. The console's own app needs no configuration."""

    default_site = "ppsr_party.console.site.ConsoleSite"
