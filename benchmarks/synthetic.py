"""Seeded, long-tailed data with planted communities, for the benchmarks.

    python benchmarks/synthetic.py DIR [--scale 10] [--density 1] [--seed 0]

Writes DIR/recommender and DIR/provider. Scale 1 is 10,000 users, 10,000 items and 500,000 feedback
rows, with 12,000 accounts and 200,000 follows. Everything grows with the scale, the hubs too: at
scale 10, five accounts have 36,000 followers each, and one follows 24,000.
"""

import argparse
import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from ppsr.feedback import EVENT, PLAY, RATING, TYPES

USERS = ITEMS = 10_000
FEEDBACK = 500_000
ACCOUNTS = 12_000
FOLLOWS = 200_000
POSTS = 30_000
REACTIONS = 100_000

COMMUNITIES = 40
# The share of a community's choices that fall among its own items, accounts and words.
LOYALTY = 0.75
LINKED_SHARE = 0.9
# The last users have no feedback.
NEWCOMER_SHARE = 0.05
HUBS = 5
HUB_FOLLOWER_SHARE = 0.3
AVID_FOLLOWEE_SHARE = 0.2
TYPE_SHARES = (0.3, 0.25, 0.08, 0.15, 0.2, 0.02)
REACTION_TYPES = ("like", "comment", "repost")
REACTION_SHARES = (0.75, 0.15, 0.1)
COMMENTS = ("Love this, thanks!", "Great pick.", "What a dull, awful take.")
ROWS_PER_VISIT = 8
YEAR_2025 = (1_735_689_600, 1_767_225_600)
WORDS = np.array(
    ["".join(parts) for parts in product(map("".join, product("bdklmnrstz", "ao")), repeat=3)]
)
TAGS = 2000

Pairs = np.ndarray


@dataclass(frozen=True)
class Data:
    """Users, items, accounts and posts are positions. User n is account n."""

    user_communities: np.ndarray
    item_communities: np.ndarray
    # A row of indices into WORDS for each item.
    tags: np.ndarray
    descriptions: np.ndarray
    prices: np.ndarray
    # EVENT rows, oldest first, with no (user, item) twice.
    feedback: np.ndarray
    newcomers: np.ndarray
    accounts: int
    linked: np.ndarray
    # (follower, followee)
    follows: Pairs
    # The accounts with the most followers, and the one that follows the most.
    hubs: np.ndarray
    avid: int
    post_authors: np.ndarray
    post_words: np.ndarray
    # (account, post), and each one's index into REACTION_TYPES.
    reactions: Pairs
    reaction_types: np.ndarray


class Pool:
    """Things that each belong to a community, and whose popularity follows Zipf's law."""

    def __init__(self, random: np.random.Generator, communities: np.ndarray, skew: float) -> None:
        self.random = random
        self.order = np.argsort(communities, kind="stable")
        weights = (random.permutation(len(communities)) + 10.0) ** -skew
        self.edges = np.concatenate([[0], weights[self.order].cumsum()])
        self.bounds = self.edges[np.searchsorted(communities[self.order], range(COMMUNITIES + 1))]

    def draw(self, shape: int | tuple[int, ...]) -> np.ndarray:
        return self._at(self.random.uniform(0, self.edges[-1], shape))

    def draw_for(self, communities: np.ndarray) -> np.ndarray:
        own = self._at(self.random.uniform(self.bounds[communities], self.bounds[communities + 1]))
        return np.where(self.random.random(own.shape) < LOYALTY, own, self.draw(own.shape))

    def _at(self, points: np.ndarray) -> np.ndarray:
        return self.order[np.searchsorted(self.edges[1:-1], points, side="right")]


def generate(scale: float = 1, seed: int = 0, density: float = 1) -> Data:
    """`density` multiplies the rows that each user and account has."""
    if not 0 < density <= 20 * scale:
        raise SystemExit("The density must be above 0, and at most 20 times the scale.")
    random = np.random.default_rng(seed)
    users, items, accounts = (round(scale * count) for count in (USERS, ITEMS, ACCOUNTS))
    of_account, of_item = (random.integers(COMMUNITIES, size=n) for n in (accounts, items))
    active = users - round(NEWCOMER_SHARE * users)
    posters = Pool(random, of_account, skew=0.6)
    authors = posters.draw(round(scale * density * POSTS))
    words, tags = (Pool(random, np.arange(n) % COMMUNITIES, skew=1) for n in (len(WORDS), TAGS))

    def choices(choosers: Pool, chosen: Pool, count: int, *, own: bool = True) -> Pairs:
        def draw(size: int) -> Pairs:
            who = choosers.draw(size)
            pairs = np.column_stack([who, chosen.draw_for(of_account[who])])
            return pairs if own else pairs[pairs[:, 0] != pairs[:, 1]]

        return _distinct(draw, round(scale * density * count))

    rated = choices(Pool(random, of_account[:active], 0.6), Pool(random, of_item, 0.9), FEEDBACK)
    follows = choices(posters, Pool(random, of_account, 0.8), FOLLOWS, own=False)
    reactions = choices(posters, Pool(random, of_account[authors], 0.8), REACTIONS)
    linked = np.sort(random.permutation(users)[: round(LINKED_SHARE * users)])
    *hubs, avid = random.choice(linked, HUBS + 1, replace=False).tolist()
    return Data(
        user_communities=of_account[:users],
        item_communities=of_item,
        tags=tags.draw_for(np.tile(of_item[:, None], 6)),
        descriptions=words.draw_for(np.tile(of_item[:, None], 25)),
        prices=random.lognormal(2.7, 0.7, items).round(2),
        feedback=_events(random, rated, of_account[rated[:, 0]] == of_item[rated[:, 1]]),
        newcomers=np.arange(active, users),
        accounts=accounts,
        linked=linked,
        follows=_with_hubs(random, follows, accounts, hubs, avid),
        hubs=np.array(hubs),
        avid=avid,
        post_authors=authors,
        post_words=words.draw_for(np.tile(of_account[authors, None], 12)),
        reactions=reactions,
        reaction_types=random.choice(len(REACTION_TYPES), len(reactions), p=REACTION_SHARES),
    )


def _without_repeats(pairs: Pairs) -> Pairs:
    _, first = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)
    return pairs[np.sort(first)]


def _distinct(draw: Callable[[int], Pairs], count: int) -> Pairs:
    pairs = np.zeros((0, 2), np.int64)
    while len(pairs) < count:
        pairs = _without_repeats(np.vstack([pairs, draw(3 * (count - len(pairs)) // 2 + 100)]))
    return pairs[:count]


def _events(random: np.random.Generator, pairs: Pairs, is_own: np.ndarray) -> np.ndarray:
    events = np.zeros(len(pairs), EVENT)
    events["user"], events["item"] = pairs.T
    events["type"] = types = random.choice(len(TYPE_SHARES), len(pairs), p=TYPE_SHARES)
    stars = random.normal(3 + 1.3 * is_own, 0.9).round().clip(1, 5)
    plays = np.ceil(random.lognormal(1 + is_own, 1))
    events["value"] = np.select([types == RATING, types == PLAY], [stars, plays], 1)
    visits = random.integers(np.bincount(pairs[:, 0])[pairs[:, 0]] // ROWS_PER_VISIT + 1)
    _, visit = np.unique(pairs[:, 0] << 32 | visits, return_inverse=True)
    starts = random.integers(*YEAR_2025, visit.max() + 1)
    events["time"] = starts[visit] + random.integers(900, size=len(pairs))
    return events[np.argsort(events["time"], kind="stable")]


def _with_hubs(
    random: np.random.Generator, follows: Pairs, accounts: int, hubs: list[int], avid: int
) -> Pairs:
    def crowd_and(account: int, share: float) -> Pairs:
        crowd = random.choice(accounts - 1, round(share * accounts), replace=False)
        return np.column_stack([crowd + (crowd >= account), np.full(len(crowd), account)])

    planted = [crowd_and(hub, HUB_FOLLOWER_SHARE) for hub in hubs]
    planted.append(crowd_and(avid, AVID_FOLLOWEE_SHARE)[:, ::-1])
    return random.permutation(_without_repeats(np.vstack([*planted, follows]))[: len(follows)])


def ids(kind: str, positions: Iterable[int]) -> Iterator[str]:
    """What the files call them. The kinds are user, item, social, account and post."""
    return (f"{kind}-{position}" for position in positions)


def _joined(words: np.ndarray, separator: str = " ") -> Iterator[str]:
    return (separator.join(row) for row in WORDS.astype(object)[words])


def _write(path: Path, **columns: Iterable) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def write_recommender(data: Data, folder: Path) -> None:
    users, items = range(len(data.user_communities)), range(len(data.item_communities))
    social_ids = dict(zip(data.linked.tolist(), ids("social", data.linked), strict=True))
    _write(folder / "users.csv", user_id=ids("user", users), social_id=map(social_ids.get, users))
    _write(
        folder / "items.csv",
        item_id=ids("item", items),
        title=map(str.title, _joined(data.descriptions[:, :3])),
        description=_joined(data.descriptions),
        categories=ids("category", data.item_communities // 2),
        tags=_joined(data.tags, "|"),
        price=data.prices,
    )
    events = data.feedback
    _write(
        folder / "feedback.csv",
        user_id=ids("user", events["user"]),
        item_id=ids("item", events["item"]),
        type=map(TYPES.__getitem__, events["type"]),
        value=events["value"].astype(int),
        timestamp=(f"{time}Z" for time in events["time"].astype(int).astype("datetime64[s]")),
    )


def write_provider(data: Data, folder: Path) -> None:
    _write(folder / "accounts.csv", account_id=ids("account", range(data.accounts)))
    _write(
        folder / "links.csv",
        account_id=ids("account", data.linked),
        social_id=ids("social", data.linked),
    )
    _write(
        folder / "follows.csv",
        follower_id=ids("account", data.follows[:, 0]),
        followee_id=ids("account", data.follows[:, 1]),
    )
    _write(
        folder / "posts.csv",
        post_id=ids("post", range(len(data.post_authors))),
        account_id=ids("account", data.post_authors),
        text=_joined(data.post_words),
    )
    types = [REACTION_TYPES[index] for index in data.reaction_types]
    _write(
        folder / "reactions.csv",
        account_id=ids("account", data.reactions[:, 0]),
        post_id=ids("post", data.reactions[:, 1]),
        type=types,
        text=(COMMENTS[n % len(COMMENTS)] * (kind == "comment") for n, kind in enumerate(types)),
    )


def write(data: Data, folder: Path) -> None:
    write_recommender(data, folder / "recommender")
    write_provider(data, folder / "provider")
    (folder / "newcomers.txt").write_text("\n".join(ids("user", data.newcomers)) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="1 is 10,000 users (default: 1)")
    parser.add_argument("--density", type=float, default=1, help="1 is 50 rows for each user")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write(generate(arguments.scale, arguments.seed, arguments.density), arguments.folder)


if __name__ == "__main__":
    main()
