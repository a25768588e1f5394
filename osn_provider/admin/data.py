"""Accounts, follows, posts and reactions."""

from typing import Any

from django.contrib import admin

from osn_provider import consent, tables
from osn_provider.models import Account, Follow, Post, Reaction
from ppsr_party.console import display
from ppsr_party.console.records import Delete, RecordAdmin
from ppsr_party.privacy.admin.export import Export


@admin.register(Account)
class AccountAdmin(RecordAdmin):
    table = tables.ACCOUNTS
    icon = "group"
    position = 100
    intro = "An account is used for a partner only while it has a link to that partner."
    list_display = fields = ["account_id"]
    search_fields = ["external_id__startswith"]
    search_help_text = "Account id, or its start"
    row_operations = [Export, Delete]

    @admin.display
    def account_id(self, account: Account) -> str:
        return account.external_id

    def erase(self, row: Account) -> None:
        consent.erase(Account.objects.filter(pk=row.pk))

    def export(self, row: Account) -> dict[str, Any]:
        return consent.export(row)


@admin.register(Follow)
class FollowAdmin(RecordAdmin):
    table = tables.FOLLOWS
    icon = "person_add"
    position = 110
    intro = "Who follows whom. No partner sees this."
    list_display = fields = search_fields = ["follower", "followee"]
    search_help_text = "Account id"
    row_operations = [Delete]


@admin.register(Post)
class PostAdmin(RecordAdmin):
    table = tables.POSTS
    icon = "article"
    position = 120
    intro = "What accounts have written. No partner sees this."
    list_display = ["post_id", "account", "opening"]
    fields = ["post_id", "account", "text"]
    search_fields = ["external_id__startswith", "account"]
    search_help_text = "Post id or account id"

    @admin.display
    def post_id(self, post: Post) -> str:
        return post.external_id

    @admin.display(description="text")
    def opening(self, post: Post) -> str:
        return display.excerpt(post.text)


@admin.register(Reaction)
class ReactionAdmin(RecordAdmin):
    table = tables.REACTIONS
    icon = "thumb_up"
    position = 130
    intro = "Likes, comments and reposts. No partner sees these."
    list_display = ["type", "account", "post", "opening"]
    list_filter = ["type"]
    fields = ["type", "account", "post", "text", "text_is_positive"]
    search_fields = ["account", "post"]
    search_help_text = "Account id or post id"

    @admin.display(description="text")
    def opening(self, reaction: Reaction) -> str:
        return display.excerpt(reaction.text)
