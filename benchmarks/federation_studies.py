"""A federation's checks and its reach across catalogues, on the pooled files of its members.

    python benchmarks/federation_studies.py votes DIR --features sex,age
    python benchmarks/federation_studies.py lies DIR --features sex,age
    python benchmarks/federation_studies.py categories DIR --features sex,age

DIR holds a folder for each member. All have the same items.csv, and different users.
"""

import argparse
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import django
import numpy as np
from scipy import sparse

from ppsr.federation import cheats, checks
from ppsr.federation.codes import CODE, positions
from ppsr.federation.data import CodedData, MemberData
from ppsr.federation.estimates import like_rates
from ppsr.federation.extraction import extract
from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.training import train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, Catalogue
from ppsr.federation.terms import Terms
from ppsr.federation.upload import Upload
from ppsr.feedback import Opinions, Taste
from ppsr.ledger.state import is_quorum
from ppsr_site.cli import OFFLINE_SETTINGS

os.environ.update(OFFLINE_SETTINGS, DJANGO_SETTINGS_MODULE="ppsr_site.settings.study")
django.setup()

from ppsr_tools.study.federation.members import read_members, study_keys  # noqa: E402

SMALL_SHARE = 0.02
PUSHED = 20


def pool(folder: Path, features: str) -> tuple[MemberData, list[str]]:
    """All the users as one member's, and each item's first category."""

    services = list(read_members(folder, features)[1].values())
    members = [service.member for service in services]
    starts = np.cumsum([0, *(len(member.user_ids) for member in members)])
    parts = [
        vars(replace(member.opinions, users=member.opinions.users + start)).values()
        for member, start in zip(members, starts, strict=False)
    ]
    everyone = replace(
        members[0],
        user_ids=[user for member in members for user in member.user_ids],
        features=[user for member in members for user in member.features],
        opinions=Opinions(*map(np.concatenate, zip(*parts, strict=True))),
    )
    return everyone, [(*item.categories, "")[0] for item in services[0].training.contents]


def deal(own: CodedData, is_young: np.ndarray, random: np.random.Generator) -> dict[str, CodedData]:
    """A small member, one with half of the users under 25, and two that share the rest."""
    lots = random.random((2, own.users))
    member = np.where(lots[0] < SMALL_SHARE, 0, np.where(is_young & (lots[1] < 0.5), 1, 2))
    member += (member == 2) & (lots[0] > 0.45)
    names = ("small", "under 25", "large", "largest")
    return {name: own.only(np.flatnonzero(member == row)) for row, name in enumerate(names)}


def dealt_runs(data: MemberData, terms: Terms, runs: int):
    own = CodedData.of(data, terms, study_keys("all", 0))
    young = {("age", "under 18"), ("age", "18–24")}
    groups = [a == b and own.features[a] in young for a, b in own.groups.tolist()]
    is_young = own.belongs @ np.array(groups, dtype=int) > 0
    for run in range(runs):
        random = np.random.default_rng(run)
        yield deal(own, is_young, random), random


def is_accepted(upload: Upload, voters: list[CodedData]) -> bool:
    """After a challenge, by more than two thirds of the voters and the source."""
    verdicts = [checks.check(upload, own) for own in voters]
    if not all(verdict.accept for verdict in verdicts):
        cells = sorted({cell for verdict in verdicts for cell in verdict.cells})
        verdicts = [checks.judge(upload, cells, checks.answer(upload, cells), o) for o in voters]
    votes = [True, *(verdict.accept for verdict in verdicts)]
    return is_quorum([vote for vote in votes if vote], votes)


def others(members: dict[str, CodedData], name: str) -> list[CodedData]:
    return [own for other, own in members.items() if other != name]


def with_fake_likes(own: CodedData, items: np.ndarray, share: float) -> CodedData:
    """That share of the users give up likes of their own for these items, so all still adds up."""
    likes = own.likes.tolil()
    for user in range(round(share * own.users)):
        kept = np.setdiff1d(likes.rows[user], items)[: 50 - len(items)]
        likes.rows[user] = np.union1d(kept, items).tolist()
        likes.data[user] = [1] * len(likes.rows[user])
    return replace(own, likes=sparse.csr_array(likes))


def unpopular(own: CodedData, count: int, random: np.random.Generator) -> np.ndarray:
    likes = own.likes.sum(axis=0)
    return random.choice(np.flatnonzero(likes <= np.median(likes)), count, replace=False)


def votes(data: MemberData, terms: Terms, runs: int) -> None:
    accepted: Counter[tuple[str, str]] = Counter()
    for members, random in dealt_runs(data, terms, runs):
        for name, own in members.items():
            honest = extract(own, random.bytes)
            share = own.likes.sum(axis=0).max() / own.users
            faked = with_fake_likes(own, unpopular(own, PUSHED, random), share)
            for kind, upload in {
                "honest": honest,
                "pushed by swapping counts": cheats.push(honest, PUSHED),
                "pushed by fake likes": extract(faked, random.bytes),
                "shuffled": cheats.shuffle(honest, int(random.integers(2**32))),
            }.items():
                accepted[kind, name] += is_accepted(upload, others(members, name))
    for (kind, name), count in sorted(accepted.items()):
        print(f"{kind}, {name} ({members[name].users} users): accepted in {count} of {runs}")


def lies(data: MemberData, terms: Terms, runs: int) -> None:
    """The largest member's largest accepted lie, and the items' places in the fused popularity."""
    found: dict[str, list[list[float]]] = {}
    for members, random in dealt_runs(data, terms, runs):
        uploads = {name: extract(own, random.bytes) for name, own in members.items()}
        liar, rates = members["largest"], like_rates(fuse(uploads))
        ranked = np.argsort(-rates, kind="stable")
        for target, items in {
            "20 unpopular items": unpopular(liar, PUSHED, random),
            "one unpopular item": unpopular(liar, 1, random),
            "the item in place 300": ranked[299:300],
            "the item in place 100": ranked[99:100],
        }.items():
            low, high, lie = 0.0, 1.0, uploads["largest"]
            for _ in range(8):
                share = (low + high) / 2
                upload = extract(with_fake_likes(liar, items, share), random.bytes)
                if is_accepted(upload, others(members, "largest")):
                    low, lie = share, upload
                else:
                    high = share
            after = like_rates(fuse(uploads | {"largest": lie}))
            places = [np.median(1 + (r > r[items, None]).sum(axis=1)) for r in (rates, after)]
            found.setdefault(target, []).append([low, *places])
    for target, rows in found.items():
        share, before, after = np.median(rows, axis=0)
        print(f"{target}: fake likes by {share:.1%} of users, place {before:.0f} to {after:.0f}")


def categories(data: MemberData, terms: Terms, category: list[str]) -> None:
    """Four members with no item and no user in common, and newcomers who like items of all."""
    random, sizes, owner = np.random.default_rng(0), np.zeros(4), {}
    for name, size in Counter(category).most_common():
        owner[name] = sizes.argmin()
        sizes[owner[name]] += size
    seller = np.array([owner[name] for name in category])
    liked = data.opinions.where(data.opinions.likings > 0)
    home = random.integers(4, size=len(data.user_ids))
    is_new = random.random(len(home)) < 0.25
    known = liked.where(~is_new[liked.users] & (home[liked.users] == seller[liked.items]))
    owns = []
    for member in range(4):
        items = [replace(i, hidden=seller[n] != member) for n, i in enumerate(data.items)]
        part = replace(data, items=items, opinions=known)
        owns.append(CodedData.of(part, terms, study_keys(str(member), 0)))
    graph = fuse({str(member): extract(own, random.bytes) for member, own in enumerate(owns)})
    model = PooledModel.build(graph, train(graph))

    hits: dict[str, list[float]] = {}
    for member, own in enumerate(owns):
        places = positions(model.items, np.array(own.items, CODE))
        catalogue = Catalogue(model, str(member), terms, own.keys, places)
        for user in np.intersect1d(np.flatnonzero(is_new & (home == member)), liked.users):
            truth = {data.items[item].id for item in liked.items[liked.users == user]}
            taste = Taste(features=data.features[user])
            for name, offers in {
                "pooled popularity": catalogue.elsewhere(Taste(), 10, GROUPS),
                GROUPS: catalogue.elsewhere(taste, 10, GROUPS),
                MUKGCN: catalogue.elsewhere(taste, 10, MUKGCN),
            }.items():
                hits.setdefault(name, []).append(sum(o.label.id in truth for o in offers) / 10)
    for name, values in hits.items():
        print(f"{name}: precision@10 {np.mean(values):.3f} on others' items, {len(values)} users")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=("votes", "lies", "categories"))
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--features", required=True)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    terms = Terms.parse(options.features)
    data, category = pool(options.folder, options.features)
    if options.study == "categories":
        categories(data, terms, category)
    else:
        {"votes": votes, "lies": lies}[options.study](data, terms, options.runs)


if __name__ == "__main__":
    main()
