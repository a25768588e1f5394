"""Accounts, what they wrote and did, and their consent to be used for a partner."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError

from osn_provider import consent, tables
from osn_provider.models import Account, Follow, Link, Partner, Post, Reaction
from ppsr_party.console import display
from ppsr_party.console.display import Menu, column
from ppsr_party.console.pages import Operation
from ppsr_party.console.records import Delete, Export, RecordAdmin
from ppsr_party.records import queries


@admin.register(Account)
class AccountAdmin(RecordAdmin[Account]):
    table = tables.ACCOUNTS
    menu = Menu(100, "Data", "group")
    intro = "An account is used for a partner only while it has a link to that partner."
    list_display = fields = ("account_id",)
    search_fields = ["external_id__startswith"]
    search_help_text = "Account id, or its start"
    row_operations = [Export, Delete]
    account_id = column("account id", "external_id")

    def erase(self, row: Account) -> None:
        queries.giving_way(lambda: consent.erase(Account.objects.filter(pk=row.pk)))

    def export(self, row: Account) -> dict[str, Any]:
        return consent.export(row)


@admin.register(Follow)
class FollowAdmin(RecordAdmin[Follow]):
    table = tables.FOLLOWS
    menu = Menu(110, "Data", "person_add")
    intro = "Who follows whom. No partner sees this."
    list_display = fields = search_fields = ("follower", "followee")
    search_help_text = "Account id"
    row_operations = [Delete]


@admin.register(Post)
class PostAdmin(RecordAdmin[Post]):
    table = tables.POSTS
    menu = Menu(120, "Data", "article")
    intro = "What accounts have written. No partner sees this."
    list_display = ["post_id", "account", "opening"]
    fields = ["post_id", "account", "text"]
    search_fields = ["external_id__startswith", "account"]
    search_help_text = "Post id or account id"
    post_id = column("post id", "external_id")
    opening = column("text", "text", display.excerpt)


@admin.register(Reaction)
class ReactionAdmin(RecordAdmin[Reaction]):
    table = tables.REACTIONS
    menu = Menu(130, "Data", "thumb_up")
    intro = "Likes, comments and reposts. No partner sees these."
    list_display = ["type", "account", "post", "opening"]
    list_filter = ["type"]
    fields = ["type", "account", "post", "text", "text_is_positive"]
    search_fields = ["account", "post"]
    search_help_text = "Account id or post id"
    opening = column("text", "text", display.excerpt)


class GrantForm(forms.Form):
    partner = forms.ModelChoiceField(Partner.objects.order_by("name"))
    account_id = forms.CharField()

    def clean_account_id(self) -> str:
        account_id: str = self.cleaned_data["account_id"]
        if not Account.objects.filter(external_id=account_id).exists():
            raise ValidationError("There is no account with that id.")
        return account_id


class Grant(Operation):
    slug = verb = "add"
    title = "Record consent"
    explanation = "Do this only if the account's owner has agreed. It issues a random social id."
    form_class = GrantForm

    def perform(self, **values: Any) -> str:
        consent.grant(**values)
        return "The account is linked."


class Withdraw(Delete):
    title = "Withdraw"

    def explain(self) -> str:
        return "The account is no longer used for this partner, who is told to drop its list."


@admin.register(Link)
class LinkAdmin(RecordAdmin[Link]):
    table = tables.LINKS
    menu = Menu(105, "Data", "link")
    intro = "An account's consent to be used for one partner, under an id that only that one knows."
    when_empty = "No account is used in an exchange until it has a link."
    operations = [Grant]
    row_operations = [Withdraw]
    list_display = fields = ("account", "partner", "social_id")
    list_filter = ["partner"]
    search_fields = ["account", "social_id"]
    search_help_text = "Account id or social id"

    def erase(self, row: Link) -> None:
        consent.withdraw(Link.objects.filter(pk=row.pk))
