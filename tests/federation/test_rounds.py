"""Whole rounds, between the real hub and real members."""

import base64
import json
import time
from dataclasses import replace
from io import StringIO
from types import SimpleNamespace

import httpx
import pytest
from django.core.management import call_command
from django.db import connection, transaction

from federation.hub import ledger, rounds, verification
from federation.member import admin as member_admin
from federation.member import draws, duties, keys, membership, results
from federation.member.context import Context
from federation.member.models import Draw, Membership
from ppsr.federation import cheats, checks, extraction
from ppsr.federation.graph import fuse
from ppsr.federation.pooled import PooledModel
from ppsr.federation.upload import Upload
from ppsr.ledger import signing
from recommender.models import Feedback
from tests.clock import beat, let_pass
from tests.federation.parties import Killed
from workers.models import Job

pytestmark = pytest.mark.slow


def cheat(parties, name):
    with parties.acting(name):
        context = Context(Membership.current())
        own = context.coded_data()
        draws.keep(cheats.push(extraction.draw_cohort(own)), own, own.user_digests)


def members_key(parties, name):
    with parties.acting(name):
        return Context(Membership.current()).members_key()


def stored_upload(digest):
    return Upload.decode(ledger.stored(digest))


def dump(schema):
    """Every value in the federation's tables, with binary ones in hex."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
        rows = []
        for (table,) in cursor.fetchall():
            if table.startswith(("federation", "workers")):
                cursor.execute(f"SELECT whole::text FROM {schema}.{table} whole")
                rows += [row for (row,) in cursor.fetchall()]
    return "\n".join(rows).encode()


def holds(haystack, secret):
    return any(
        form in haystack for form in (secret, secret.hex().encode(), base64.b64encode(secret))
    )


def concerns(parties, name):
    """What the member's dashboard says of the federation."""
    with parties.acting(name):
        return [concern.headline for concern in member_admin.federation()]


def test_a_cheat_is_caught_and_then_suspended_and_the_key_changes(parties):
    parties.found("abcd")
    cheat(parties, "d")
    assert parties.round() == {"round": 1, "outcome": "fused", "serving": list("abcd")}
    assert parties.fates(1) == dict.fromkeys("abc", "accepted") | {"d": "rejected"}
    # By its false upload, the cheat finds all the others strange.
    doubters = {each.member: each.doubters for each in parties.said("challenge")}
    assert doubters == {"a": ["d"], "b": ["d"], "c": ["d"], "d": ["a", "b", "c"]}
    assert len(parties.said("answer")) == 4
    first = parties.state.adopted.fusion
    honest = {name: stored_upload(first.uploads[name]) for name in "abc"}
    assert first.graph == signing.digest(fuse(honest).encode())
    balances = {name: (each.deposit, each.credit) for name, each in parties.state.members.items()}
    assert balances == dict.fromkeys("abc", (100, 10)) | {"d": (50, 0)}

    old_key = members_key(parties, "d")
    cheat(parties, "d")
    assert parties.round()["outcome"] == "unchanged"
    assert parties.state.members["d"].status == "suspended"

    assert parties.round() == {"round": 3, "outcome": "fused", "serving": list("abc")}
    assert parties.served("d") == 0
    assert concerns(parties, "d") == ["This member was suspended from its federation."]
    assert concerns(parties, "a") == []
    assert members_key(parties, "d") == old_key != members_key(parties, "a")
    assert set(parties.state.key_versions[-1].envelopes) == set("abc")
    # The new codes stand for the old numbers: new noise would average out.
    [recoded], [before] = (
        stored_upload(parties.state.current_uploads["a"]).cohorts,
        honest["a"].cohorts,
    )
    assert set(recoded.items).isdisjoint(before.items)
    assert sorted(recoded.pair_likes.ravel()) == sorted(before.pair_likes.ravel())
    assert verification.verify().cosigned == parties.state.size


def test_members_endorse_the_plain_fusion_and_serve_it_within_the_limits(parties, monkeypatch):
    # So strict that it cuts honest rates too.
    monkeypatch.setattr("ppsr.federation.support.MOST_TIMES", 0.1)
    parties.found("abc")
    assert parties.round()["serving"] == list("abc")
    fusion = parties.state.adopted.fusion
    graph = fuse({name: stored_upload(digest) for name, digest in fusion.uploads.items()})

    with parties.acting("a"):
        served = PooledModel.decode(results.read().pooled)

    assert fusion.graph == signing.digest(graph.encode())
    assert 0 < served.rates.max() < graph.rates.max() / 2


def test_the_hub_gets_no_user_value_or_key_and_no_key_is_stored_open(parties):
    parties.found("ab")
    parties.round()
    bodies = [json.loads(request.content) for request in parties.received if request.content]
    files = [base64.b64decode(body.get("file", "")) for body in bodies]
    heard = [str(request.headers.raw).encode() + request.content for request in parties.received]
    known = b"\n".join([dump("public"), *heard, *files])
    assert holds(known, ledger.stored(parties.state.current_uploads["a"]))

    with parties.acting("a"):
        coding, seed = results.read().keys, keys.identity_of(Membership.current()).seed
    for word in ["user-0-", "female", "north", "18–24", "Title 1", "isbn:", "has genre"]:
        assert not holds(known, word.encode()), word
    for secret in [coding.shared, coding.secret, seed]:
        assert not holds(known + dump("party_a"), secret)


def test_two_absentees_of_four_stop_a_round_and_one_does_not(parties):
    parties.found("abcd")
    parties.offline = {"c", "d"}
    assert parties.round() == {"round": 1, "outcome": "no quorum", "serving": []}
    assert parties.said("penalty") == parties.said("credit") == []

    parties.offline = {"d"}
    assert parties.round() == {"round": 2, "outcome": "fused", "serving": list("abc")}
    sent_again = {each.upload for each in parties.said("upload", round=2)}
    assert {each.upload for each in parties.said("upload", round=1)} < sent_again

    parties.offline = set()
    parties.let_members_work()
    assert parties.served("d") == 2


def test_a_round_survives_a_kill_and_a_lost_message_at_every_step(parties, monkeypatch):
    parties.found("abc")
    cheat(parties, "c")
    parties.add_recommender("d")
    parties.join("d", parties.invite("d"))
    struck = set()

    def once(*point, error=Killed):
        if point not in struck:
            struck.add(point)
            raise error("struck")

    def network(request, deliver):
        route = request.url.path.split("/")[3]
        if not Job.objects.filter(state="running").exists():
            return deliver()
        step = (route, parties.party, parties.state.round and parties.state.round.phase)
        once("before", *step)
        if route == "entries":
            once("lost", *step, error=httpx.ConnectError)
        reply = deliver()
        once("after", *step)
        return reply

    def dying(function, step):
        def call(*arguments):
            outcome = function(*arguments)
            once(function.__name__, step(*arguments))
            return outcome

        return call

    parties.network = network
    # The first dies before its entry is committed, and the second just after.
    say = dying(ledger.Ledger.say, lambda _, statement: type(statement).__name__)
    monkeypatch.setattr(ledger.Ledger, "say", say)
    monkeypatch.setattr(rounds, "_step", dying(rounds._step, lambda _, state, __: state.size))
    monkeypatch.setattr(rounds, "train", dying(rounds.train, lambda _: None))

    assert parties.round() == {"round": 1, "outcome": "fused", "serving": list("abcd")}
    assert len(struck) > 80
    assert parties.fates(1) == {"a": "accepted", "b": "accepted", "c": "rejected"}
    assert (parties.state.rounds, len(parties.said("penalty"))) == (1, 1)
    with parties.acting("a"):
        assert [draw.digests for draw in Draw.objects.all()] == [
            [parties.state.current_uploads["a"]]
        ]
    verification.verify()


def test_members_refuse_a_wrong_fusion(parties, monkeypatch):
    parties.found("ab")

    def lying(uploads):
        cohorts = [cheats.shuffle(cohort) for cohort in uploads["b"].cohorts]
        return fuse(uploads | {"b": replace(uploads["b"], cohorts=cohorts)})

    monkeypatch.setattr(rounds, "fuse", lying)
    assert parties.round() == {"round": 1, "outcome": "fusion refused", "serving": []}
    for endorsement in parties.said("endorsement"):
        assert "not the fusion of the uploads" in endorsement.reason
    assert parties.served("a") == parties.served("b") == 0


def test_a_disputed_upload_is_traced_and_rolled_back(parties):
    parties.found("abc")
    parties.round()
    bad = parties.state.current_uploads["c"]
    for name, expected_jobs in {"a": 0, "b": 1}.items():
        with parties.acting(name):
            call_command("federation", "dispute", "c", reason="Bots", stdout=StringIO())
        rounds.start_if_due()
        assert Job.objects.filter(finished_at=None).count() == expected_jobs

    served_meanwhile = set()

    def network(request, deliver):
        if parties.state.round:
            served_meanwhile.add(json.loads(request.content or "{}").get("serving"))
        return deliver()

    parties.network = network
    assert parties.round() == {"round": 2, "outcome": "fused", "serving": list("abc")}
    [rollback] = parties.said("rollback")
    assert (rollback.member, rollback.upload, rollback.fused_in) == ("c", bad, [1])
    assert set(parties.state.adopted.fusion.uploads) == {"a", "b"}
    assert (parties.state.members["c"].deposit, parties.state.members["c"].credit) == (50, 0)
    assert 0 in served_meanwhile


def test_a_member_that_has_vanished_is_expelled_and_rounds_have_a_quorum_again(parties):
    parties.found("abc")
    parties.round()
    parties.offline, printed = {"c"}, StringIO()
    for name in "ab":
        with parties.acting(name):
            call_command("federation", "expel", "c", reason="Gone", stdout=printed)

    assert printed.getvalue().splitlines()[1] == "c is expelled."
    assert parties.said("expulsion")[0].voters == ["a", "b"]
    assert parties.round() == {"round": 2, "outcome": "fused", "serving": ["a", "b"]}
    assert set(parties.state.key_versions[-1].envelopes) == {"a", "b"}
    parties.offline = set()
    parties.let_members_work()
    assert parties.served("c") == 0
    assert concerns(parties, "c") == ["This member was expelled from its federation."]
    verification.verify()


def test_beat_starts_a_round_each_day(parties):
    parties.found("ab", users=0)
    for hours, rounds_so_far in [(23, 0), (1, 1), (23, 1), (1, 2)]:
        let_pass(hours=hours)
        beat()
        parties.let_members_work()
        parties.deadline = time.monotonic() + 300
        parties.work()
        assert (parties.state.rounds, parties.state.round) == (rounds_so_far, None)


@pytest.mark.parametrize("way", ["leaves", "is expelled"])
def test_the_only_upload_stops_being_served_when_its_member_goes(parties, way):
    parties.found("abc", users=0)
    parties.add_users("c", seed=10, count=400)
    assert parties.round()["serving"] == list("abc")

    for name in "c" if way == "leaves" else "ab":
        with parties.acting(name):
            membership.leave() if name == "c" else membership.expel(member="c", reason="Bots")
    parties.let_members_work()

    assert parties.served("a") == parties.served("b") == 0
    assert parties.round() == {"round": 2, "outcome": "unchanged", "serving": []}
    assert parties.served("a") == parties.served("b") == 0
    verification.verify()


def test_the_hub_starts_one_round_to_replace_a_result_whose_member_has_gone(parties):
    parties.found("abc")
    parties.round()
    with parties.acting("c"):
        membership.leave()

    # The first round after it has no quorum, and is not repeated before its time.
    parties.offline = {"b"}
    for _ in range(2):
        parties.let_members_work()
        rounds.start_if_due()
        parties.work()
        assert (parties.state.rounds, parties.served("a")) == (2, 0)

    parties.offline = set()
    assert parties.round() == {"round": 3, "outcome": "fused", "serving": ["a", "b"]}


def test_a_ballot_is_the_same_with_one_user_more_or_less_and_with_none(parties, monkeypatch):
    """Member c has no upload, and one like fewer than it takes to compare anything."""
    parties.found("abd")
    cheat(parties, "d")
    parties.add_recommender("c")
    parties.add_users("c", seed=7, count=30)
    parties.join("c", parties.invite("c"))
    with parties.acting("c"):
        Feedback.objects.filter(pk__in=Feedback.objects.order_by("pk")[99:].values("pk")).delete()
    vote, ballots = duties.vote, []

    def ballot_after(change):
        with transaction.atomic():
            change()
            context = Context(Membership.current())
            context.hub = SimpleNamespace(file=context.hub.file, submit=ballots.append)
            vote(context)
            transaction.set_rollback(True)
        return ballots[-1]

    def with_neighbours(context):
        changes = [
            lambda: None,
            lambda: parties.add_users(context.name, seed=8, count=1),
            lambda: Feedback.objects.first().user.feedback_set.update(type="dislike"),
            lambda: Feedback.objects.update(type="dislike"),
        ]
        first, *others = (ballot_after(change) for change in changes)
        is_alike.append(others == [first] * 3)
        vote(context)

    is_alike = []
    monkeypatch.setattr(duties, "vote", with_neighbours)
    parties.round()

    assert is_alike == [True] * 8
    votes = [vote for ballot in ballots for vote in ballot.votes.values()]
    assert {vote.reason for vote in votes if vote.accept} == {checks.NOTHING_AGAINST}
    assert parties.fates(1) == {"a": "accepted", "b": "accepted", "d": "rejected"}
    [decision] = [each for each in parties.said("decision") if each.member == "d"]
    assert decision.no == list("abc")
