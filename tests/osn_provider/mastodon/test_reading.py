"""What is read from Mastodon, and how it is kept up to date."""

import httpx
import pytest

from osn_provider.mastodon import reader, readings, schedule
from osn_provider.mastodon.models import Reading
from osn_provider.mastodon.storing import UNKNOWN_AUTHOR
from osn_provider.mastodon.text import words_of
from osn_provider.models import Account, Link
from ppsr_party.records import revisions
from ppsr_tools.stand_in.messages import Reply, as_html, as_json
from tests.clock import let_pass
from workers import jobs
from workers.models import Job, Priority

BARE = (UNKNOWN_AUTHOR, "")


def ids_followed(member):
    return {each.id for each in member.following}


def test_follows_public_posts_favourites_and_boosts_are_read(site):
    world, ada, bob = site.world, site.member("ada", follows=2), site.member("bob")
    public, unlisted = world.post(ada, "<p>Jazz &amp; tea</p>"), world.post(ada, "Folk", "unlisted")
    liked, boosted = world.post(bob, "Bob's words"), world.post(bob, "More", "unlisted")
    world.favourite(ada, liked)
    world.boost(ada, boosted)
    site.connect(ada)

    assert site.follows(ada) == {"ada0", "ada1"}
    assert site.reactions() == {("ada", "like", liked.id), ("ada", "repost", boosted.id)}
    assert site.posts() == {
        public.id: ("ada", "Jazz & tea"),
        unlisted.id: ("ada", "Folk"),
        liked.id: BARE,
        boosted.id: BARE,
    }
    assert site.accounts() == {"ada", "ada0", "ada1", UNKNOWN_AUTHOR}


def test_nothing_private_is_read(site):
    world, ada, bob = site.world, site.member("ada"), site.member("bob")
    for visibility in ("private", "direct", "unheard of"):
        world.post(ada, "Secret", visibility)
        world.favourite(ada, world.post(bob, "Secret", visibility))
        world.boost(ada, world.post(bob, "Secret", visibility))
        world.boost(ada, world.post(bob, "Open"), visibility)
    site.connect(ada)

    assert Reading.objects.get().read_at
    assert (site.posts(), site.reactions()) == ({}, set())
    (asked,) = [each for each in site.server.requests if each.path.endswith("/statuses")]
    assert asked.authorization == ""


def test_a_cookie_from_one_call_is_not_sent_with_the_next(site, monkeypatch):
    sent, send = [], httpx.HTTPTransport.handle_request

    def noting(transport, request):
        sent.append(request.headers.get("Cookie"))
        return send(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", noting)
    site.server.intercept = lambda asked: Reply(200, b"[]", {"Set-Cookie": "session=ada; Path=/"})
    site.connect(site.member("ada"))
    site.later(days=1)
    assert sent == [None] * 6


@pytest.mark.parametrize(
    ("html", "words"),
    [
        ("<p>one<br>two</p><p>three</p>", "one two three"),
        ('<a class="u-url mention" href="x">@<span>bob</span></a> hello', "hello"),
        ('see <a href="x">example.org/@bob</a>', "see"),
        ('<a class="mention hashtag" href="x">#<span>jazz</span></a>', "#jazz"),
        ("&lt;b&gt; a\0b \ud83d", "<b> a b"),
        ("x" * 6000, "x" * 5000),
    ],
    ids=["breaks", "mention", "link", "hashtag", "odd characters", "long"],
)
def test_a_posts_words(html, words):
    assert words_of("", html) == words


def test_a_content_warning_loses_its_mentions_and_links_too():
    warning = "re @bob@example.org, (@cy) #jazz <3 https://example.org/@bob 5@6"
    assert words_of(warning, "<p>Words</p>") == "re , ( ) #jazz <3 5@6 Words"


def test_a_first_reading_is_awaited_and_takes_five_calls_for_200_follows(site):
    ada = site.member("ada", follows=200)
    site.link(ada)
    pks = [Account.objects.get().pk]
    assert Job.objects.get().priority == Priority.USER_WAITING
    assert readings.awaited(pks) == set(pks)

    assert site.work() == 1
    assert (readings.awaited(pks), len(site.server.requests)) == (set(), 5)
    assert site.follows(ada) == ids_followed(ada)


def test_unfollows_unfavourites_edits_and_deletions_are_kept_up_with(site):
    world, ada, bob = site.world, site.member("ada", follows=2), site.member("bob")
    edited, deleted, liked = world.post(ada, "Old"), world.post(ada, "Gone"), world.post(bob, "B")
    boost = world.boost(ada, world.post(bob, "Boosted"))
    world.favourite(ada, liked)
    site.connect(ada)

    edited.content, edited.spoiler_text = "New", "Warning"
    deleted.is_deleted = boost.is_deleted = True
    del ada.favourites[liked], ada.following[world.accounts["ada0"]]
    world.follow(ada, bob)
    assert site.later(hours=22) == []
    site.later(hours=1)
    assert site.follows(ada) == {"ada1", "bob"}
    assert (site.posts(), site.reactions()) == ({edited.id: ("ada", "Warning New")}, set())
    assert site.accounts() == {"ada", "ada1", "bob"}


def test_a_day_without_change_takes_four_calls_and_raises_no_revision(site):
    ada = site.member("ada", follows=170)
    site.world.favourite(ada, site.world.post(ada, "Mine"), site.world.post(site.member("b"), "B"))
    site.connect(ada)
    before = revisions.current()
    assert len(site.later(days=1)) == 4
    assert len(site.later(days=30)) == 6
    assert revisions.current() == before


def test_a_new_follow_does_not_hide_an_old_one_that_was_dropped(site):
    ada = site.member("ada", follows=170)
    site.connect(ada)
    site.world.follow(ada, site.member("bob"))
    assert len(site.later(days=1)) == 4
    assert site.follows(ada) == ids_followed(ada)

    del ada.following[site.world.accounts["ada0"]]
    site.world.follow(ada, site.member("cy"))
    site.later(days=1)
    assert site.follows(ada) == ids_followed(ada)


def test_more_than_a_page_of_new_follows_does_not_hide_one_that_was_dropped(site):
    ada = site.member("ada", follows=100)
    site.connect(ada)
    del ada.following[site.world.accounts["ada0"]]
    site.world.follow(ada, *(site.member(f"new{number}") for number in range(81)))
    site.later(days=1)
    assert site.follows(ada) == ids_followed(ada)


def test_only_the_newest_are_kept(site, monkeypatch):
    monkeypatch.setattr(reader, "MOST_FOLLOWS", 100)
    ada = site.member("ada", follows=170)
    posts = [site.world.post(ada, "Words") for _ in range(41)]
    site.connect(ada)
    assert site.follows(ada) == {f"ada{number}" for number in range(70, 170)}
    assert set(site.posts()) == {each.id for each in posts[1:]}


@pytest.mark.slow
def test_5000_follows_are_read_in_steps_through_a_429_and_hold_nobody_up(site):
    ada, bob = site.member("ada", follows=5000), site.member("bob", follows=1)
    site.server.limits.paging = 30
    site.link(ada)
    site.link(bob)
    for _ in range(2):
        jobs.run_next("exchange", jobs.HANDLERS)
    assert site.follows(bob) == {"bob0"}

    site.work()
    assert site.server.requests[-1].status == 429
    assert (site.follows(ada), Reading.objects.filter(read_at=None).count()) == (set(), 1)
    assert site.later(minutes=14) == []
    site.server.limits.paging = 300
    assert len(site.later(minutes=1)) == 63 - 30
    assert site.follows(ada) == ids_followed(ada)


def test_the_round_is_slow_and_waits_out_a_rate_limit(site):
    for name in "abcdefg":
        site.connect(site.member(name))
    let_pass(days=1)
    schedule.queue_turn()
    schedule.queue_turn()
    assert Job.objects.get(finished_at=None).priority == Priority.BACKLOG
    assert len(site.turn()) == 9

    site.server.limits.per_address = 0
    assert {each.status for each in site.turn()} == {429}
    site.server.limits.per_address = 300
    assert site.later(minutes=4) == []
    assert len(site.later(minutes=1)) == 12


def test_first_readings_that_always_fail_do_not_keep_the_round_from_the_others(site):
    ada = site.member("ada", follows=1)
    site.connect(ada)
    site.server.intercept = lambda asked: as_html("Oops", 500) if "broken" in asked.path else None
    for number in range(3):
        site.connect(site.member(f"broken{number}"))
    ada.following.clear()
    let_pass(days=1)
    site.turn()
    assert site.follows(ada) == set()
    assert sorted(Reading.objects.values_list("failures", flat=True)) == [0, 1, 1, 2]


ELSEWHERE = "/elsewhere"
FAULTS = {
    "down": as_html("Bad gateway", 502),
    "a proxy's 401": as_html("Sign in", 401),
    "a proxy's 403": as_json({"error": "Blocked"}, 403),
    "a page": as_html("Welcome"),
    "nothing": Reply(200),
    "an object": as_json({}),
    "null": as_json(None),
    "other records": as_json([{"name": "x"}]),
    "a redirect": Reply(302, b"[]", {"Location": ELSEWHERE}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_on_a_later_page_changes_nothing_and_the_reading_resumes(site, fault):
    ada = site.member("ada", follows=82)
    site.connect(ada)
    before = ids_followed(ada)
    del ada.following[site.world.accounts["ada0"]]
    site.server.intercept = lambda asked: FAULTS[fault] if "max_id" in asked.parameters else None
    assert ELSEWHERE not in [each.path for each in site.later(days=1)]
    assert site.follows(ada) == before
    assert Reading.objects.get().failures == 1

    site.server.intercept = lambda asked: None
    site.later(seconds=10)
    assert site.follows(ada) == before - {"ada0"}
    assert Reading.objects.get().last_error == ""


def test_a_first_reading_waits_for_a_server_that_is_away(site):
    ada = site.member("ada", follows=1)
    site.server.__exit__()
    site.connect(ada)
    assert "cannot be reached" in Reading.objects.get(read_at=None).last_error

    with type(site.server)(port=int(site.server.url.rpartition(":")[2])) as back:
        back.world, site.server = site.world, back
        site.later(seconds=10)
    assert site.follows(ada) == {"ada0"}


def test_a_paging_link_to_another_host_is_not_followed(site):
    def first_page(asked):
        if asked.path.endswith("/following") and "max_id" not in asked.parameters:
            link = f'<{elsewhere.url}/api?max_id={2**62}>; rel="next"'
            return Reply(200, b'[{"id": "x"}]', {"Link": link})
        return None

    ada = site.member("ada", follows=1)
    site.server.intercept = first_page
    with type(site.server)() as elsewhere:
        site.connect(ada)
    assert (elsewhere.requests, site.follows(ada)) == ([], {"x", "ada0"})


def test_a_server_for_members_only_is_read_without_posts(site):
    ada = site.member("ada", follows=1)
    site.world.post(ada, "Words")
    site.connect(ada)
    site.server.is_members_only = True
    site.later(days=1)
    assert (site.follows(ada), site.posts()) == ({"ada0"}, {})
    assert Reading.objects.get(failures=0).posts_are_hidden
    assert Link.objects.exists()
