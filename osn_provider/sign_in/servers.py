"""The server at which members sign in. `setup` changes it."""

from osn_provider.sign_in.models import SignInServer


def current() -> SignInServer | None:
    """Also while sign-in is turned off, since the members who have connected are still its own."""
    return SignInServer.objects.first()
