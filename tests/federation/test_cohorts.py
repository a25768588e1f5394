"""A person is counted once a year, whatever happens to rounds, uploads and databases."""

from datetime import timedelta
from io import StringIO

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.db.models import F

from federation.hub import ledger
from federation.member import draws, keys
from federation.member.context import Context
from federation.member.models import Draw, Membership
from ppsr.federation import extraction
from ppsr.federation.codes import CODE
from ppsr.federation.extraction import draw_cohort
from ppsr.federation.terms import Terms
from ppsr.federation.upload import Upload
from ppsr.feedback import Taste
from ppsr.ledger.state import UploadRecord
from ppsr.ledger.statements import Fate
from ppsr_tools.study import subjects
from recommender import users
from recommender.models import Fact, Feedback, Item, User
from tests.backups import run

pytestmark = pytest.mark.slow


def cohorts(parties, name):
    upload = Upload.decode(ledger.stored(parties.state.current_uploads[name]))
    return [cohort.encode() for cohort in upload.cohorts]


def counted(draw):
    """The ids of the users in a draw, among those that the tests ever make."""
    own, digests = keys.unseal(draw.sealed_keys), set(np.frombuffer(draw.user_digests, CODE))
    everyone = (f"user-{seed}-{user}" for seed in (0, 10, 11) for user in range(400))
    return {user for user in everyone if own.private("user", user) in digests}


def preview():
    call_command("federation", "preview", stdout=(printed := StringIO()))
    return printed.getvalue()


def test_later_users_form_a_cohort_of_their_own_and_all_are_counted_anew_after_a_year(parties):
    parties.found("a")
    parties.round()
    [first] = cohorts(parties, "a")
    parties.add_users("a", seed=10, count=20)
    assert parties.round()["outcome"] == "unchanged"
    with parties.acting("a"):
        assert "and there are 20." in preview()

    parties.add_users("a", seed=11, count=400)
    with parties.acting("a"):
        users.erase(User.objects.filter(external_id__in=["user-0-0", "user-11-0"]))
        assert "would add this cohort of 419 users" in preview()
    assert parties.round()["outcome"] == "fused"
    assert cohorts(parties, "a")[1:] == [first]
    with parties.acting("a"):
        old, new = map(counted, Draw.objects.order_by("pk"))
        assert (len(old), len(new), old & new) == (399, 419, set())
        Draw.objects.update(created_at=F("created_at") - timedelta(days=364))
    assert parties.round()["outcome"] == "unchanged"

    with parties.acting("a"):
        Draw.objects.update(created_at=F("created_at") - timedelta(days=1))
    assert parties.round()["outcome"] == "fused"
    assert len(cohorts(parties, "a")) == 1
    with parties.acting("a"):
        assert [counted(draw) for draw in Draw.objects.order_by("pk")] == [set(), set(), old | new]


def test_a_member_is_told_if_it_names_none_of_its_facts_relations(parties, settings):
    def are_told():
        call_command("federation", "status", stdout=(status := StringIO()))
        return {"No fact is uploaded" in text for text in (preview(), status.getvalue())}

    parties.found("a")
    with parties.acting("a"):
        Fact.objects.all().delete()
        settings.PPSR_CATALOGUE_RELATIONS = []
        assert are_told() == {False}
        Fact.objects.create(head="film", relation="year", tail="1995")
        assert are_told() == {True}
        settings.PPSR_CATALOGUE_RELATIONS = ["year"]
        assert are_told() == {False}


def test_a_small_member_uploads_nothing_and_still_votes_and_serves(parties):
    parties.found("ab", users=20)
    parties.add_users("b", seed=10, count=400)

    assert parties.round()["serving"] == ["a", "b"]
    assert parties.said("decision")[0].yes == ["a", "b"]
    assert "Too few" in parties.said("pass")[0].reason
    with parties.acting("a"), pytest.raises(CommandError, match="Nothing would be uploaded"):
        preview()


def test_a_member_that_has_lost_its_draws_takes_them_back_from_the_hub(parties):
    parties.found("a")
    parties.round()
    before = cohorts(parties, "a")
    with parties.acting("a"):
        Draw.objects.all().delete()
    parties.add_users("a", seed=10, count=400)

    assert parties.round()["outcome"] == "unchanged"
    with parties.acting("a"):
        assert [bytes(draw.upload) for draw in Draw.objects.all()] == before


def test_of_two_workers_that_draw_at_once_only_one_keeps_its_cohort(parties, monkeypatch):
    parties.found("a")
    draw = extraction.draw_cohort

    def overtaken(own, mu):
        draws.keep(draw(own), own, own.user_digests)
        return draw(own)

    monkeypatch.setattr(extraction, "draw_cohort", overtaken)
    with parties.acting("a"):
        upload = Upload.decode(draws.offer(Context(Membership.current())))

        assert len(upload.cohorts) == Draw.objects.count() == 1


def test_whoever_a_counted_guest_is_merged_into_is_counted(api):
    coding = keys.Keys(bytes(32), bytes(32))
    guest = np.array([coding.private("user", "user-0-1")], CODE).tobytes()
    Draw.objects.create(cohort_id="1", sealed_keys=keys.seal(coding), user_digests=guest)
    api.post("users", [{"user_id": "user-0-1"}, {"user_id": "user-0-3"}])
    for guest, user in ("user-0-1", "user-0-2"), ("user-0-3", "user-0-4"):
        api.post("users/merge", {"from": guest, "into": user})
    assert counted(Draw.objects.get()) == {"user-0-2"}


def test_draws_outlive_a_restore(database, tmp_path):
    run("backup", tmp_path / "before.zip")
    coding = keys.seal(keys.Keys(bytes(32), bytes(32)))
    Draw.objects.create(cohort_id="1", upload=b"sums", sealed_keys=coding, user_digests=b"12345678")
    Draw.objects.update(features=[["sex", "female"]])

    run("restore", tmp_path / "before.zip", "--replace")

    assert [bytes(draw.user_digests) for draw in Draw.objects.all()] == [b"12345678"]
    assert Draw.objects.get().features == [["sex", "female"]]


def test_evaluate_draws_the_members_cohort_again_without_the_held_out_likes(parties, monkeypatch):
    parties.found("ab")
    parties.round()
    drawn = []

    def recording(own, *arguments):
        drawn.append(own.users)
        return draw_cohort(own, *arguments)

    monkeypatch.setattr("ppsr.federation.extraction.draw_cohort", recording)
    with parties.acting("a"):
        subject = subjects.from_database(seed=0)
        held_out = list(User.objects.values_list("pk", flat=True)[:100])
        known = subject.data.without(held_out)

        def scores():
            further = subject.further(known)
            return [source.scorer(Taste(features={"age": 30})) for source in further.values()]

        before = scores()
        Feedback.objects.filter(user__in=held_out).delete()

        assert np.array_equal(scores(), before)
        assert (drawn, len(before), Draw.objects.count()) == ([300, 300], 3, 1)


def test_a_draw_remembers_the_catalogue_that_it_was_too_short_to_list(parties, monkeypatch):
    monkeypatch.setattr("ppsr.federation.terms.MOST_ITEMS", 50)
    parties.found("a")
    with parties.acting("a"):
        context = Context(Membership.current())
        [cohort] = Upload.decode(draws.offer(context)).cohorts
        later = keys.Keys(b"a later key", context.coding().secret)
        then = {later.item(*ids) for ids in Item.objects.values_list("external_id", "shared_id")}
        Item.objects.create(pk=1000, external_id="new", shared_id="isbn:new", revision=1)

        assert set(draws.catalogue_of(cohort, later).tolist()) == then
        assert (len(cohort.items), len(then)) == (50, 120)


def offered(parties):
    """The cohorts that member a would upload now."""
    with parties.acting("a"):
        return Upload.decode(draws.offer(Context(Membership.current()))).cohorts


@pytest.mark.parametrize("were_kept", [True, False])
def test_under_a_new_key_an_upload_does_not_show_who_is_left_in_a_group(
    parties, monkeypatch, were_kept
):
    parties.found("a", users=900)
    offered(parties)
    with parties.acting("a"):
        if not were_kept:
            Draw.objects.update(features=[])
        later = keys.Keys(b"a later key", Context(Membership.current()).coding().secret)
    monkeypatch.setattr(Context, "coding", lambda *_: later)
    [before] = offered(parties)

    with parties.acting("a"):
        User.objects.update(features={})
    [after] = offered(parties)

    assert after.encode() == before.encode()
    assert later.feature(("age", "25–34")) in after.groups
    assert (later.feature(("sex", "female")) in after.groups) == were_kept


def test_a_draw_keeps_no_feature_that_its_cohort_does_not_list(parties):
    parties.found("a", users=900)
    with parties.acting("a"):
        User.objects.update(features={"sex": "female"})
        User.objects.filter(external_id="user-0-1").update(features={"region": "a lighthouse"})
    offered(parties)

    with parties.acting("a"):
        assert Draw.objects.get().features == [["sex", "female"]]


def test_new_likes_and_new_items_wait_for_a_new_cohort(parties):
    parties.found("a")
    [before] = offered(parties)
    with parties.acting("a"):
        new = Item.objects.create(pk=1000, external_id="new", shared_id="isbn:new", revision=1)
        Item.objects.filter(pk=1).update(shared_id="isbn:other")
        Feedback.objects.filter(item=2).update(item=new)

    assert [cohort.encode() for cohort in offered(parties)] == [before.encode()]


def test_a_new_mu_applies_to_later_cohorts_and_an_upload_holds_the_newest_four(
    parties, settings, monkeypatch
):
    monkeypatch.setattr("ppsr.federation.privacy.are_enough", lambda waiting, *_, **__: waiting)
    parties.found("a", users=0)
    for mu in range(1, 6):
        settings.PPSR_FEDERATION_MU = mu
        parties.add_users("a", seed=10 + mu, count=5)
        cohorts = offered(parties)

    assert [cohort.mu for cohort in cohorts] == [5, 4, 3, 2]


@pytest.mark.parametrize("why", ["other features", Fate.REJECTED, Fate.ROLLED_BACK])
def test_the_users_of_a_cohort_that_cannot_be_sent_stay_counted(parties, why):
    parties.found("a")
    offered(parties)
    parties.add_users("a", seed=10, count=400)
    with parties.acting("a"):
        context, first = Context(Membership.current()), Draw.objects.get()
        if why == "other features":
            context.terms = Terms.parse("age")
        else:
            context.state.upload_records[first.digests[0]] = UploadRecord("a", 1, 1, why)

        [cohort] = Upload.decode(draws.offer(context)).cohorts

        assert cohort.id.hex() != first.cohort_id
        newest = counted(Draw.objects.get(cohort_id=cohort.id.hex()))
        assert newest == {f"user-10-{user}" for user in range(400)}
