from django.urls import path

from osn_provider.connections import consent_views, member_views

app_name = "connections"
urlpatterns = [
    path("authorize", consent_views.ConsentView.as_view(), name="consent"),
    path("signed-in", consent_views.SignedInView.as_view()),
    path("", member_views.OwnPageView.as_view(), name="own"),
    path("sign-in", member_views.SignInView.as_view(), name="sign-in"),
    path("sign-out", member_views.SignOutView.as_view(), name="sign-out"),
    path("<int:partner>/disconnect", member_views.DisconnectView.as_view(), name="disconnect"),
    path("my-data.json", member_views.DownloadView.as_view(), name="download"),
]
