from django.urls import include, path

from ppsr_party.api.problems import handler400, handler404, handler500  # noqa: F401
from ppsr_site.urls import party

urlpatterns = [
    *party.urlpatterns,
    path("api/v1/", include("osn_provider.api")),
    path("connections/", include("osn_provider.connections.urls")),
    path("exchange/v1/", include("osn_provider.exchange.views")),
    path("exchange/v1/connections/", include("osn_provider.connections.back_channel")),
]
