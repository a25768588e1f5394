"""What the operators are shown when nobody can connect."""

from tests.connections.conftest import RETURN_TO


def test_both_operators_are_warned_of_a_wrong_return_address_until_it_works(shop, admin_client):
    shop.try_to_start(return_to=f"{RETURN_TO}/")
    page = admin_client.get("/admin/").text
    assert "in vain 1 time in the last day." in page
    assert "in vain 1 time in the last day, at shop." in page
    assert "return_to is not exactly" in page
    shop.start()
    assert "in vain" not in admin_client.get("/admin/").text
