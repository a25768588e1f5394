"""A federation's checks, its reach across catalogues, and its gain with more users.

    python benchmarks/federation_studies.py votes DIR --features sex,age
    python benchmarks/federation_studies.py lies DIR --features sex,age
    python benchmarks/federation_studies.py categories DIR --features sex,age
    python benchmarks/federation_studies.py growth [--users 1500 15000]

DIR holds a folder for each member. All have the same items.csv, and different users. These studies
draw hundreds of cohorts, so they round a seeded normal sample in place of the exact sampler. At the
deviations in use, which are thousands of steps, the two distributions are practically the same.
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
from ppsr.federation.data import CodedData, Item, MemberData
from ppsr.federation.extraction import assemble, draw_cohort
from ppsr.federation.graph import fuse
from ppsr.federation.mukgcn.training import train
from ppsr.federation.pooled import PooledModel
from ppsr.federation.scoring import GROUPS, MUKGCN, POOLED, Catalogue
from ppsr.federation.support import limit_to_support
from ppsr.federation.terms import Terms
from ppsr.federation.upload import Upload
from ppsr.feedback import Opinions, Taste
from ppsr.ledger.rulings import fate_by_votes
from ppsr.ledger.statements import Fate
from ppsr_site.cli import OFFLINE_SETTINGS

os.environ.update(OFFLINE_SETTINGS, DJANGO_SETTINGS_MODULE="ppsr_site.settings.study")
django.setup()

from ppsr_tools.study.federation.members import read_members, study_keys  # noqa: E402

SMALL_SHARE = 0.07
PUSHED = 20


def pool(folder: Path, features: str) -> tuple[MemberData, list[str]]:
    """All the users as one member's, and each item's first category."""
    services = list(read_members(folder, features)[1].values())
    members = [service.member for service in services]
    starts = np.cumsum([0, *(len(member.user_ids) for member in members)])
    liked = [member.opinions.where(member.opinions.likings > 0) for member in members]
    everyone = replace(
        members[0],
        user_ids=[user for member in members for user in member.user_ids],
        features=[user for member in members for user in member.features],
        opinions=as_likes(
            np.concatenate([each.users + starts[row] for row, each in enumerate(liked)]),
            np.concatenate([each.items for each in liked]),
        ),
    )
    return everyone, [(*item.categories, "")[0] for item in services[0].training.contents]


def as_likes(users: np.ndarray, items: np.ndarray) -> Opinions:
    return Opinions(users, items, np.ones(len(users)), np.ones(len(users)))


def drawn(own: CodedData, random: np.random.Generator, *, scale: float = 1) -> Upload:
    """An upload of one cohort, with `scale` times the real noise."""
    cohort = draw_cohort(own, noise=lambda size, sd: np.rint(random.normal(0, scale * sd, size)))
    return assemble([cohort], own)


def served(uploads: dict[str, Upload]) -> PooledModel:
    """What the members make of these uploads, without the network."""
    return limit_to_support(PooledModel.build(fuse(uploads), None), uploads)


def dealt_runs(data: MemberData, terms: Terms, runs: int):
    """A small member, one with half of the users under 25, and two that share the rest."""
    own = CodedData.of(data, terms, study_keys("all", 0))
    young = {("age", "under 18"), ("age", "18–24")}
    groups = [a == b and own.features[a] in young for a, b in own.groups.tolist()]
    is_young = own.belongs @ np.array(groups, dtype=int) > 0
    names = ("small", "under 25", "large", "largest")
    for run in range(runs):
        random = np.random.default_rng(run)
        lots = random.random((2, own.users))
        member = np.where(lots[0] < SMALL_SHARE, 0, np.where(is_young & (lots[1] < 0.5), 1, 2))
        member += (member == 2) & (lots[0] > 0.45)
        yield {n: own.only(np.flatnonzero(member == row)) for row, n in enumerate(names)}, random


def fate(source: str, uploads: dict[str, Upload], members: dict[str, CodedData]) -> Fate:
    """Of the source's upload: by the ledger's rule, after a challenge if any member doubts it."""
    upload = uploads[source]
    voters = {
        name: checks.Evidence(
            own.terms,
            own.keys,
            checks.clearest(uploads[name]),
            own.items,
            [uploads[other] for other in members if other not in (name, source)],
        )
        for name, own in members.items()
        if name != source
    }
    verdicts = {name: checks.check(upload, evidence) for name, evidence in voters.items()}
    if not all(verdict.accept for verdict in verdicts.values()):
        cells = sorted({cell for verdict in verdicts.values() for cell in verdict.cells})
        given = checks.answer(upload, cells)
        verdicts = {name: checks.judge(upload, cells, given, voters[name]) for name in verdicts}
    no = [name for name, verdict in verdicts.items() if not verdict.accept]
    return fate_by_votes([name for name in members if name not in no], no, list(members))


def with_fake_likes(own: CodedData, items: np.ndarray, share: float) -> CodedData:
    """That share of the users also like these items, so everything still adds up."""
    users = np.arange(round(share * own.users))
    cells = np.repeat(users, len(items)), np.tile(items, len(users))
    fake = sparse.csr_array((np.ones(len(cells[0])), cells), shape=own.likes.shape)
    return replace(own, likes=(own.likes + fake).sign())


def unpopular(own: CodedData, count: int, random: np.random.Generator) -> np.ndarray:
    likes = own.likes.sum(axis=0)
    return random.choice(np.flatnonzero(likes <= np.median(likes)), count, replace=False)


def votes(data: MemberData, terms: Terms, runs: int) -> None:
    fates: dict[tuple[str, str], Counter[str]] = {}
    for members, random in dealt_runs(data, terms, runs):
        uploads = {name: drawn(own, random) for name, own in members.items()}
        for name, own in members.items():
            honest = uploads[name]
            [cohort], share = honest.cohorts, own.likes.sum(axis=0).max() / own.users
            faked = with_fake_likes(own, unpopular(own, PUSHED, random), share)
            for kind, sent in {
                "honest": cohort,
                "pushed by swapping sums": cheats.push(cohort, PUSHED),
                "pushed by fake likes": drawn(faked, random).cohorts[0],
                "shuffled": cheats.shuffle(cohort, int(random.integers(2**32))),
                "inflated": cheats.inflate(cohort),
            }.items():
                found = fate(name, uploads | {name: replace(honest, cohorts=[sent])}, members)
                fates.setdefault((kind, name), Counter())[str(found)] += 1
    for (kind, name), counts in sorted(fates.items()):
        print(f"{kind}, {name} ({members[name].users} users): {dict(counts)}")


def lies(data: MemberData, terms: Terms, runs: int) -> None:
    """The largest member's largest accepted lie, and the items' places in the served popularity."""
    found: dict[str, list[list[float]]] = {}
    for members, random in dealt_runs(data, terms, runs):
        uploads = {name: drawn(own, random) for name, own in members.items()}
        liar, rates = members["largest"], served(uploads).rates
        ranked = np.argsort(-rates, kind="stable")
        for target, items in {
            "20 unpopular items": unpopular(liar, PUSHED, random),
            "one unpopular item": unpopular(liar, 1, random),
            **{f"the item in place {n}": ranked[n - 1 : n] for n in (300, 100) if n <= len(ranked)},
        }.items():
            low, high, lie = 0.0, 1.0, uploads["largest"]
            for _ in range(8):
                share = (low + high) / 2
                upload = drawn(with_fake_likes(liar, items, share), random)
                if fate("largest", uploads | {"largest": upload}, members) is Fate.ACCEPTED:
                    low, lie = share, upload
                else:
                    high = share
            after = served(uploads | {"largest": lie}).rates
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
    seller, liked = np.array([owner[name] for name in category]), data.opinions
    home = random.integers(4, size=len(data.user_ids))
    is_new = random.random(len(home)) < 0.25
    known = liked.where(~is_new[liked.users] & (home[liked.users] == seller[liked.items]))
    owns = []
    for member in range(4):
        items = [replace(i, hidden=seller[n] != member) for n, i in enumerate(data.items)]
        part = replace(data, items=items, opinions=known)
        owns.append(CodedData.of(part, terms, study_keys(str(member), 0)))
    graph = fuse({str(member): drawn(own, random) for member, own in enumerate(owns)})
    model = PooledModel.build(graph, train(graph))

    hits: dict[str, list[float]] = {}
    for member, own in enumerate(owns):
        catalogue = Catalogue(
            model, str(member), terms, own.keys, positions(model.items, own.items)
        )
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


def invented(users: int, seed: int) -> MemberData:
    """2,000 items and 16 hidden tastes of falling strength. Sex and age lean on the first two."""
    world, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    traits = world.normal(size=(16, 2000)) * 0.55 / np.sqrt(np.arange(1, 17))[:, None]
    sex, age = random.integers(2, size=users), random.integers(4, size=users)
    tastes = random.normal(size=(users, 16))
    tastes[:, :2] += np.c_[sex - 0.5, (age - 1.5) / 2]
    chances = np.exp(tastes @ traits) / (np.arange(2000) + 40)
    chances *= random.lognormal(4, 0.6, (users, 1)) / chances.sum(axis=1, keepdims=True)
    return MemberData(
        [f"{seed}-{user}" for user in range(users)],
        [{"sex": int(s), "age": 20 + 10 * int(a)} for s, a in zip(sex, age, strict=True)],
        [Item(str(item), str(item)) for item in range(2000)],
        as_likes(*np.nonzero(random.random(chances.shape) < chances)),
    )


def growth(sizes: list[int], runs: int) -> None:
    """The pooled source of three equal members, for 1,000 newcomers, with the noise and without."""
    terms, new, keys = Terms.parse("sex,age"), invented(1000, seed=9), study_keys("new", 0)
    codes = np.array([keys.item(item.id, item.shared_id) for item in new.items], CODE)
    random = np.random.default_rng(0)
    likes = [random.permutation(new.opinions.items[new.opinions.users == u]) for u in range(1000)]

    def precision(catalogue: Catalogue, given: int, *, is_personal: bool = True) -> float:
        hits = []
        for liked, features in zip(likes, new.features, strict=True):
            taste = Taste(liked[:given], np.ones(len(liked[:given])), features=features)
            scores = catalogue.scores(POOLED, taste if is_personal else Taste())
            scores[liked[:given]] = -1
            hits.append(np.isin(np.argpartition(-scores, 10)[:10], liked).mean())
        return float(np.mean(hits))

    for users in sizes:
        owns = [CodedData.of(invented(users, n), terms, study_keys(str(n), 0)) for n in range(3)]
        for label, scale, draws in (("μ = 1", 1, runs), ("no noise", 0, 1)):
            rows = []
            for _ in range(draws):
                uploads = {str(n): drawn(own, random, scale=scale) for n, own in enumerate(owns)}
                model = served(uploads)
                each = Catalogue(model, "new", terms, keys, positions(model.items, codes))
                rows.append(
                    [
                        precision(each, n, is_personal=is_on)
                        for n in (0, 10)
                        for is_on in (False, True)
                    ]
                )
            print(
                f"{3 * users:,} users, {label}: "
                "0 likes: popularity {:.3f}, pooled {:.3f}; "
                "10 likes: popularity {:.3f}, pooled {:.3f}".format(*np.mean(rows, axis=0))
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=("votes", "lies", "categories", "growth"))
    parser.add_argument("folder", metavar="DIR", type=Path, nargs="?")
    parser.add_argument("--features")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument(
        "--users", type=int, nargs="+", default=[1_500, 15_000], help="of each member, in growth"
    )
    options = parser.parse_args()
    if options.study == "growth":
        growth(options.users, options.runs)
        return
    if not (options.folder and options.features):
        parser.error("this study needs DIR and --features")
    terms = Terms.parse(options.features)
    data, category = pool(options.folder, options.features)
    if options.study == "categories":
        categories(data, terms, category)
    else:
        {"votes": votes, "lies": lies}[options.study](data, terms, options.runs)


if __name__ == "__main__":
    main()
