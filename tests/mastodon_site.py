"""A provider whose members sign in at the stand-in Mastodon server."""

from django.db import transaction

from osn_provider import consent
from osn_provider.mastodon import client, readings, schedule
from osn_provider.models import Account, Follow, Link, Partner, Post, Reaction
from osn_provider.sign_in.models import SignInServer
from tests.clock import let_pass


class MastodonSite:
    def __init__(self, server, work):
        self.server, self.world, self.work = server, server.world, lambda: work("exchange")
        self.app = self.world.add_app("PPSR", ["http://127.0.0.1/"], client.SCOPES)
        SignInServer.objects.create(
            kind="mastodon",
            url=server.url,
            client_id=self.app.client_id,
            secret=self.app.client_secret,
        )
        self.shop = Partner.objects.create(name="shop", digest="shop")

    def member(self, name, follows=0):
        """An account at Mastodon, whose id is its name."""
        member = self.world.add_account(name, id=name)
        for number in range(follows):
            self.world.follow(member, self.member(f"{name}{number}"))
        return member

    @transaction.atomic
    def link(self, member, partner=None):
        """What the end of connecting does. Returns the token."""
        token = self.world.issue(self.app, member)
        consent.grant(partner=partner or self.shop, account_id=member.id, is_by_member=True)
        readings.start(Account.objects.get(external_id=member.id), token)
        return token

    def connect(self, member, partner=None):
        token = self.link(member, partner)
        self.work()
        return token

    def disconnect(self, member, **only):
        consent.withdraw(Link.objects.filter(account__external_id=member.id, **only))
        self.work()

    def turn(self):
        """One turn of the daily round. Returns the requests that it made."""
        before = len(self.server.requests)
        schedule.queue_turn()
        self.work()
        return self.server.requests[before:]

    def later(self, **duration):
        """Lets the time pass, and then the round run until it has nothing to do."""
        let_pass(**duration)
        requests = []
        while made := self.turn():
            requests += made
        return requests

    def accounts(self):
        return set(Account.objects.values_list("external_id", flat=True))

    def follows(self, member):
        theirs = Follow.objects.filter(follower__external_id=member.id)
        return set(theirs.values_list("followee__external_id", flat=True))

    def posts(self):
        """The author and text of each, by id."""
        rows = Post.objects.values_list("external_id", "account__external_id", "text")
        return {post_id: (author, text) for post_id, author, text in rows}

    def reactions(self):
        return set(
            Reaction.objects.values_list("account__external_id", "type", "post__external_id")
        )
