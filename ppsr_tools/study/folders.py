"""A party's files as arrays, read by the rules of `load` but without a database."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings

from osn_provider import tables as provider_tables
from ppsr.clustering.anchors import packed
from ppsr.clustering.views import ItemContent, telling_attributes
from ppsr.feedback import EVENT
from ppsr.similarity.graph import SocialData, SocialGraph
from ppsr_party.records.files import read_folder
from ppsr_party.records.tables import Row
from recommender import feedback_types, tables


@dataclass(frozen=True)
class ServiceFiles:
    """A recommender's data. The key of a user or an item is its position in these lists."""

    user_ids: list[str]
    features: list[dict[str, Any]]
    social_ids: dict[int, str]
    # The columns of `recommender.models.Item` that the file sets.
    items: list[Row]
    events: np.ndarray
    # By index into `events`.
    comments: dict[int, str]
    facts: list[tuple[str, str, str]]

    def contents(self, events: np.ndarray) -> list[ItemContent]:
        """Each item's views, with the comments of the events that this mask keeps."""
        said: dict[int, list[str]] = defaultdict(list)
        for event, comment in self.comments.items():
            if events[event]:
                said[int(self.events["item"][event])].append(comment)
        return [
            ItemContent(
                item.get("description", ""),
                item.get("tags", ()),
                item.get("categories", ()),
                "\n".join(said[key]),
                _present(item.get("texts", {})),
                item.get("title", ""),
                *telling_attributes(item.get("attributes", {})),
                packed(item.get("embedding", ())),
            )
            for key, item in enumerate(self.items)
        ]


@dataclass(frozen=True)
class NetworkFiles:
    """A provider's data. Accounts are positions in the graph."""

    graph: SocialGraph
    links: dict[str, int]
    # (follower, followee)
    follows: np.ndarray

    @classmethod
    def of(cls, data: SocialData, links: dict[str, int]) -> "NetworkFiles":
        """The network as a provider with these links and today's settings would weigh it."""
        linked = np.fromiter(links.values(), np.intp)
        return cls(SocialGraph(data, settings.PPSR_SIMILARITY, linked), links, data.follows)


def read_service(folder: Path) -> ServiceFiles:
    rows = read_folder(folder, tables.TABLES)
    users = rows["users"]
    feedback = [row for row in rows["feedback"] if row["type"] != "impression"]
    types = feedback_types.with_built_in(
        (key, row["name"], row["weight"]) for key, row in enumerate(rows["feedback-types"])
    )
    user_key: dict[str, int] = defaultdict(count().__next__)
    by_key = {user_key[user["external_id"]]: user for user in users}
    item_key = {item["external_id"]: key for key, item in enumerate(rows["items"])}
    order_number = defaultdict(count(1).__next__, {"": 0})
    events = [
        (
            user_key[row["user_id"]],
            item_key[row["item_id"]],
            types[row["type"]].code,
            row.get("value", 1),
            row["timestamp"].timestamp() if "timestamp" in row else 0,
            row.get("quantity", 1),
            order_number[row.get("order_id", "")],
            types[row["type"]].weight,
        )
        for row in feedback
    ]
    return ServiceFiles(
        user_ids=list(user_key),
        features=[_present(by_key.get(key, {}).get("features", {})) for key in user_key.values()],
        social_ids={
            key: user["social_id"] for key, user in by_key.items() if user.get("social_id")
        },
        items=rows["items"],
        events=np.array(events, dtype=EVENT),
        comments={
            index: row["comment"] for index, row in enumerate(feedback) if row.get("comment")
        },
        facts=[(row["head"], row["relation"], row["tail"]) for row in rows["facts"]],
    )


def read_network(folder: Path) -> NetworkFiles:
    rows = read_folder(folder, provider_tables.TABLES)
    account: dict[str, int] = defaultdict(count().__next__)
    links = {row["social_id"]: account[row["account_id"]] for row in rows["links"]}
    follows = _pairs(
        [(account[r["follower_id"]], account[r["followee_id"]]) for r in rows["follows"]]
    )
    posts = [(account[row["account_id"]], row.get("text", "")) for row in rows["posts"]]
    post = {row["external_id"]: key for key, row in enumerate(rows["posts"])}
    counted: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for row in rows["reactions"]:
        is_plain = row["type"] == "like" or (row["type"] == "repost" and not row.get("text"))
        if is_plain or row.get("text_is_positive"):
            counted[row["type"]].append((account[row["account_id"]], post[row["post_id"]]))
    reactions = (_pairs(counted[kind]) for kind in ("like", "comment", "repost"))
    data = SocialData(len(account), follows, posts, *reactions)
    return NetworkFiles.of(data, links)


def _pairs(pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
