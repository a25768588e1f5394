"""The web entry point of whichever party DJANGO_SETTINGS_MODULE names."""

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

application = get_wsgi_application()

# Import the views now, so that the first request does not pay for it.
get_resolver().url_patterns  # noqa: B018
