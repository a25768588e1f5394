"""What operators see of the readings."""

from osn_provider import metrics
from osn_provider.mastodon.models import Reading
from tests.admin.conftest import Dashboard, console, operator  # noqa: F401
from tests.clock import let_pass


def test_a_failing_or_late_reading_is_shown_until_it_passes(site, console):  # noqa: F811
    def shown():
        return [each for each in Dashboard(console).concerns() if "Mastodon" in each.headline]

    token = site.connect(site.member("ada"))
    assert shown() == []
    let_pass(days=2)
    assert "over two days ago" in shown()[0].headline

    site.server.is_down = True
    site.turn()
    (concern,) = shown()
    assert "status 503" in concern.advice
    for url in (concern.step.url, f"{concern.step.url}{Reading.objects.get().pk}/change/"):
        page = console.get(url).text
        assert "status 503" in page
        assert token not in page

    site.server.is_down = False
    site.later(seconds=10)
    assert shown() == []
    assert "Oldest reading" in console.get("/admin/").text


def test_the_metric_counts_members_by_state(site):
    site.connect(site.member("ada"))
    site.link(site.member("bob"))
    (gauge,) = [each for each in metrics.collect() if each.name == "ppsr_readings"]
    counts = {each.labels["state"]: each.value for each in gauge.samples}
    assert counts == {"current": 1, "waiting": 1, "late": 0, "failing": 0}
