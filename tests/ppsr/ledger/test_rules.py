import pytest

from ppsr.ledger import rules, rulings, signing, statements
from ppsr.ledger.signing import Identity
from ppsr.ledger.statements import HUB, Fate, Phase, Violation

DIGEST = signing.digest(b"something")


def refused(why):
    return pytest.raises(Violation, match=why)


@pytest.mark.parametrize(
    ("members", "against", "absent", "fate"),
    [
        ("abcd", "", "d", "accepted"),
        ("abcd", "d", "", "accepted"),
        ("abcd", "cd", "", "rejected"),
        ("abcd", "c", "d", "undecided"),
        ("abcd", "", "cd", "undecided"),
        # Exactly two thirds is not enough, and one member's word convicts no one.
        ("abc", "", "c", "undecided"),
        ("abc", "c", "", "undecided"),
        ("ab", "b", "", "undecided"),
        ("abcdef", "ef", "", "undecided"),
        ("abcdefg", "efg", "cd", "rejected"),
        ("abcdefg", "efg", "bcd", "undecided"),
    ],
)
def test_an_uploads_fate_follows_from_the_votes(founded, members, against, absent, fate):
    book = founded(members)
    assert book.round(dict.fromkeys(against, "a"), absent)["a"] == fate
    source = book.state.members["a"]
    assert (source.deposit, source.credit) == (
        100 - 50 * (fate == "rejected"),
        10 * (fate == "accepted"),
    )


def test_a_member_that_votes_against_everyone_only_causes_challenges(book):
    assert set(book.round({"d": "abc"}).values()) == {"accepted"}
    said = [record.entry.claim.statement for record in book.records]
    assert [each.member for each in said if isinstance(each, statements.Challenge)] == list("abc")
    assert book.last.outcome == "fused"


def test_second_votes_replace_the_first(book):
    book.rule()
    book.upload("a")
    book.rule()
    for name in "bcd":
        book.vote(name, against="a")
    book.rule()
    book.rule()
    for name in "bc":
        book.vote(name)
    book.rule()
    assert list(book.state.current_uploads) == ["a"]


def test_the_quorum_is_of_those_who_were_active_when_the_round_opened(book):
    book.rule()
    book.upload("a")
    book.rule()
    book.vote("b")
    book.say("c", statements.Leave())
    book.say("d", statements.Leave())
    book.invite("e", by="a")
    book.join("e")
    with refused("no say"):
        book.vote("e")
    book.rule()
    assert book.last.fate == "undecided"


def test_a_second_ballot_and_a_vote_for_oneself_are_refused(book):
    book.rule()
    book.upload("a")
    book.upload("b")
    book.rule()
    yes = statements.Vote(True, "", [])
    with refused("except the voter's own"):
        book.say("a", statements.Ballot(1, Phase.VOTE, {"a": yes, "b": yes}))
    with refused("in its vote phase"):
        book.say("a", statements.Ballot(1, Phase.SECOND_VOTE, {"b": yes}))
    book.vote("a")
    with refused("already spoken"):
        book.vote("a", against="b")


@pytest.mark.parametrize("forger", ["b", HUB, "outsider"])
def test_no_one_can_sign_for_a_member(book, forger):
    with refused("not a's"):
        book.say("a", statements.Leave(), signer=forger)


def test_an_old_upload_cannot_be_replayed_by_anyone(book):
    book.round()
    old = next(
        r.entry for r in book.records if isinstance(r.entry.claim.statement, statements.Upload)
    )
    book.rule()
    with refused("replay"):
        book.enter(old.claim, old.signature)
    for name in "ab":
        with refused("replay of a's in round 1"):
            book.upload(name, content=b"a 1")


def test_the_hub_cannot_rule_as_it_likes(book):
    with refused("does not follow"):
        book.say(HUB, statements.Penalty(0, "a", 50))
    book.rule()
    book.upload("a")
    book.rule()
    for name in "bc":
        book.vote(name)
    book.say(HUB, rulings.next_ruling(book.state))
    upload = book.state.round.uploads["a"]
    with refused("does not follow"):
        book.say(HUB, statements.Decision(1, "a", upload, Fate.REJECTED, ["a"], ["b", "c"]))
    book.rule()
    with refused("exactly the uploads that stand"):
        book.say(HUB, statements.Fusion(1, {"a": upload, "d": DIGEST}, DIGEST, DIGEST))
    with refused("Only the hub"):
        book.say("a", statements.Fusion(1, {"a": upload}, DIGEST, DIGEST))


def test_only_a_members_fresh_invitation_admits(book):
    with refused("only the founder"):
        book.invite("mole", by=HUB)
    with refused("no open invitation"):
        book.join("mole")
    with refused("taken"):
        book.invite("b", by="a")
    book.invite("e", by="d")
    book.invite("f", by="a")
    book.say("d", statements.Leave())
    with refused("no open invitation"):
        book.join("e")
    with refused("Nothing can be encrypted"):
        book.say("f", statements.Join(Identity().signing_key, "0" * 64), signer="guest f")
    book.time += rules.INVITE_SECONDS + 1
    with refused("expired"):
        book.join("f")


def test_after_a_departure_no_round_opens_without_a_new_key(book):
    book.say("d", statements.Leave())
    assert rulings.next_ruling(book.state) is None
    with refused("to no one else"):
        book.share("a", "abcd", key=b"n" * 32, key_version=2)
    with refused("used before"):
        book.share("a", "abc", key_version=2)
    with refused("not an active member"):
        book.share("d", "abc", key=b"n" * 32, key_version=2)
    book.share("a", "abc", key=b"n" * 32, key_version=2)
    assert rulings.next_ruling(book.state) == statements.Opening(1, list("abc"))


def test_an_envelope_opens_only_for_its_member_and_the_committed_key():
    member, key = Identity(), b"k" * 32
    envelope, commitment = signing.enclose(key, member.envelope_key), signing.commitment_to(key)
    assert member.open(envelope, commitment) == key
    assert Identity().open(envelope, commitment) is None
    assert member.open(signing.enclose(b"x" * 32, member.envelope_key), commitment) is None


def test_a_rollback_takes_two_members_and_restores_the_upload_before(book):
    book.round()
    earlier = book.state.current_uploads["d"]
    book.round()
    dispute = statements.Dispute(book.state.current_uploads["d"], "Bots")
    book.say("a", dispute)
    with refused("already disputed"):
        book.say("a", dispute)
    assert rulings.due_rollback(book.state) is None
    book.say("b", dispute)
    book.rule()
    assert (book.state.current_uploads["d"], book.state.adopted) == (earlier, None)


def expel(book, member, voters):
    for voter in voters:
        book.say(voter, statements.Expel(member, "It has gone"))


def test_more_than_two_thirds_of_the_others_expel_a_member(book):
    book.round()
    expel(book, "d", "aab")
    assert not book.state.due_rulings

    expel(book, "d", "c")
    book.rule()

    assert book.last == statements.Expulsion("d", ["a", "b", "c"])
    assert (book.state.members["d"].status, book.state.current_key) == ("expelled", None)
    assert set(book.state.current_uploads) == set("abc")


def test_no_one_is_expelled_by_one_word_an_old_vote_or_the_hub(founded):
    book = founded("ab")
    expel(book, "b", "a")
    assert not book.state.due_rulings
    for member in "ax":
        with pytest.raises(Violation, match="Only another active member"):
            expel(book, member, "a")
    with pytest.raises(Violation, match="does not follow"):
        book.say(HUB, statements.Expulsion("b", ["a"]))

    book.invite("c", by="a")
    book.join("c")
    book.time += rules.EXPEL_SECONDS + 1
    expel(book, "b", "c")
    assert not book.state.due_rulings


def test_uploads_of_the_first_format_keep_their_bytes_and_give_way_to_a_newer_one(book):
    book.round()
    assert b"format" not in signing.canonical(statements.Upload(1, signing.digest(b"")))
    assert set(book.state.current_uploads) == set("abcd")

    book.rule()
    book.say("a", statements.Upload(2, signing.digest(b"new"), 2))
    book.rule()
    for name in "bcd":
        book.vote(name)
    book.rule()

    assert book.state.current_uploads == {"a": signing.digest(b"new")}
