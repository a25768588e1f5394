"""What must hold after the fault run. Each check gives its figures, and whether it passed."""

import io
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import redis
from deployment import Deployment, settings_of
from faults_clients import BATCH, MEMBERS, PATIENCE_SECONDS, Clients

from ppsr.federation.codes import CODE

Verdict = tuple[bool, str]
UNFINISHED = "SELECT count(*) FROM workers_job WHERE finished_at IS NULL"


def eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return holds


def settle(stack: Deployment) -> bool:
    return eventually(lambda: not any(stack.value(UNFINISHED, party=p) for p in stack.databases))


def writes(stack: Deployment, clients: Clients) -> Verdict:
    stored: dict[str, dict[str, float]] = defaultdict(dict)
    rows = stack.rows(
        "SELECT u.external_id, i.external_id, value FROM recommender_feedback"
        " JOIN recommender_user u ON u.id = user_id JOIN recommender_item i ON i.id = item_id"
        " WHERE u.external_id ^@ 'shopper-'"
    )
    for user, item, value in rows:
        stored[user][item] = value
    follows = stack.rows(
        "SELECT a.external_id, b.external_id FROM osn_provider_follow"
        " JOIN osn_provider_account a ON a.id = follower_id"
        " JOIN osn_provider_account b ON b.id = followee_id WHERE a.external_id ^@ 'newcomer-'",
        party="provider",
    )
    wrong = sum(stored[user] != plays for user, plays in clients.plays.items())
    wrong += len(clients.follows.symmetric_difference(follows))
    torn = sum(stored[user] not in ({}, plays) for user, plays in clients.unanswered.items())
    twice = len(rows) - sum(map(len, stored.values())) + max(clients.created - len(rows), 0)
    acknowledged = BATCH * len(clients.plays) + len(clients.follows)
    return acknowledged > 0 and not (wrong or torn or twice), (
        f"{acknowledged:,} acknowledged rows, {wrong} lost or changed, {twice} counted twice; "
        f"{torn} of {len(clients.unanswered)} unanswered batches stored in part"
    )


def orders(stack: Deployment, clients: Clients) -> Verdict:
    rows = stack.rows(
        "SELECT u.external_id, order_id, i.external_id, quantity FROM recommender_feedback"
        " JOIN recommender_user u ON u.id = user_id JOIN recommender_item i ON i.id = item_id"
        " WHERE order_id ^@ 'order-'"
    )
    promised = Counter(
        (user, *key, quantity)
        for user, lines in clients.orders.items()
        for key, quantity in lines.items()
    )
    lost, extra = (promised - Counter(rows)).total(), (Counter(rows) - promised).total()
    guests = stack.value("SELECT count(*) FROM recommender_user WHERE external_id ^@ 'guest-'")
    return bool(promised) and not (lost or extra or guests), (
        f"{len(promised):,} acknowledged lines, {lost} lost or changed, {extra} too many; "
        f"{guests} guests left of {len(clients.merged):,} merged"
    )


def experiments(stack: Deployment, clients: Clients) -> Verdict:
    stored = Counter(each for (each,) in stack.rows("SELECT variant FROM recommender_assignment"))
    # A customer whose variant changed is in this twice.
    served = Counter(each for variants in clients.variants.values() for each in variants)
    wrong = (served - stored).total() + (stored - served).total()
    return bool(served) and not wrong, f"{stored.total():,} customers, {wrong} with another variant"


def answers(stack: Deployment, clients: Clients) -> Verdict:
    return clients.statuses.keys() <= {200, 503}, f"statuses {dict(clients.statuses)}"


def jobs(stack: Deployment, clients: Clients) -> Verdict:
    def both(query: str) -> list[tuple]:
        return [row for party in stack.databases for row in stack.rows(query, party=party)]

    found = both("SELECT state, crashes, kind, error, id FROM workers_job")
    # The provider refuses a step whose epoch was replaced, and the recommender starts it again.
    expected = ("That epoch is not in service",)
    bad = [row for row in found if row[0] != "done" and not row[3].startswith(expected)]
    taken_over = sum(bool(crashes) for _, crashes, *_ in found)
    return not bad, (
        f"{len(found):,} in all, {taken_over} taken over from a lost worker, "
        f"{len(bad)} failed or unfinished {bad[:3] or ''}"
    )


def exchanges(stack: Deployment, clients: Clients) -> Verdict:
    """A repeat must cost the target no second turn of their quota, and no second sketch."""
    done, restarts = stack.rows(
        "SELECT count(items), sum(restarts) FROM recommender_exchange"
        " JOIN recommender_user u ON u.id = user_id WHERE u.external_id ^@ 'newcomer-'"
    )[0]
    opened, repeats = stack.rows(
        "SELECT count(*), count(*) - count(DISTINCT (link_id, epoch_reference))"
        " FROM osn_provider_exchange JOIN osn_provider_link link ON link.id = link_id"
        " JOIN osn_provider_account a ON a.id = account_id WHERE NOT external_id ^@ 'regular-'",
        party="provider",
    )[0]
    # A worker that dies between charging and storing the sum charges again, which is the safe side.
    charged = stack.value(
        "SELECT count(*) FROM osn_provider_charge WHERE NOT account_id ^@ 'regular-'",
        party="provider",
    )
    redone = stack.value(
        "SELECT coalesce(sum(attempts - 1), 0) FROM osn_provider_exchange"
        " JOIN workers_job job ON job.id = job_id",
        party="provider",
    )
    twice = max(repeats - (restarts or 0), 0) + max(charged - opened - redone, 0)
    return done == len(clients.newcomers) > 0 and not twice, (
        f"{done} of {len(clients.newcomers)} newcomers have a list, {twice} counted twice"
    )


def budgets(stack: Deployment, clients: Clients) -> Verdict:
    """No account is charged over its budget, and no sketch goes uncharged."""
    rows = stack.rows(
        """
        SELECT (SELECT coalesce(sum(amount), 0) FROM osn_provider_charge
            WHERE account_id = a.external_id), count(sketch) * mu * mu, target_budget
        FROM osn_provider_exchange exchange JOIN osn_provider_link link ON link.id = link_id
        JOIN osn_provider_account a ON a.id = link.account_id
        JOIN osn_provider_partner partner ON partner.id = link.partner_id
        GROUP BY a.id, partner.id
        """,
        party="provider",
    )
    over = sum(not told <= charged <= budget for charged, told, budget in rows)
    spent = sum(charged == budget for charged, _, budget in rows)
    return bool(rows) and not over, (
        f"{len(rows):,} accounts, {spent} at their limit, {over} overspent or undercharged"
    )


def uploads(stack: Deployment, clients: Clients) -> Verdict:
    """Both parties end with one epoch, and each of its rows is stored once."""
    query = (
        "SELECT reference, state, array_agg(position ORDER BY position) FROM {0}_epoch epoch"
        " LEFT JOIN {0}_member ON epoch_id = epoch.id GROUP BY epoch.id"
    )

    def agree() -> bool:
        own = stack.rows(query.format("recommender"))
        theirs = stack.rows(query.format("osn_provider"), party="provider")
        return own == theirs and [state for _, state, _ in own] == ["serving"]

    offered = stack.value("SELECT count(*) FROM workers_job WHERE kind = 'offer epoch'")
    holds = eventually(agree)
    return holds, f"{offered} epochs offered, the last {'' if holds else 'not '}whole at both"


def rounds(stack: Deployment, clients: Clients) -> Verdict:
    """Every round closes, every copy of the ledger is the hub's, and nobody is drawn twice."""
    entries = "SELECT body FROM federation_{}_entry ORDER BY index"

    def agree() -> bool:
        hubs = stack.rows(entries.format("hub"), party="hub")
        return all(stack.rows(entries.format("member"), party=each) == hubs for each in MEMBERS)

    kinds = Counter(
        outcome or kind
        for kind, outcome in stack.rows(
            "SELECT kind, body::jsonb #>> '{claim,statement,outcome}' FROM federation_hub_entry"
            " WHERE kind IN ('opening', 'closing')",
            party="hub",
        )
    )
    opened, cohorts, twice = kinds.pop("opening", 0), 0, 0
    for member in MEMBERS:
        rosters = stack.rows("SELECT roster FROM federation_member_draw", party=member)
        counted = np.frombuffer(b"".join(roster for (roster,) in rosters), CODE)
        cohorts, twice = cohorts + len(rosters), twice + len(counted) - len(np.unique(counted))
    try:
        verified = bool(stack.run("hub", "verify"))
    except subprocess.CalledProcessError:
        verified = False
    is_one = eventually(agree) and verified
    return is_one and opened == kinds.total() > 0 and cohorts > 0 and not twice, (
        f"{opened} opened, closed as {dict(kinds)}; the ledger {'holds' if is_one else 'fails'} "
        f"at all three; {cohorts} cohorts, {twice} users drawn twice"
    )


def models(stack: Deployment, clients: Clients) -> Verdict:
    stored = stack.rows("""
        SELECT version.id, is_live, string_agg(content, '' ORDER BY part.id)
        FROM recommender_modelversion AS version
        LEFT JOIN recommender_modelpart AS part ON version_id = version.id GROUP BY 1 ORDER BY 1
    """)
    trained = stack.rows(
        "SELECT (result->'version')::bigint FROM workers_job"
        " WHERE kind = 'train' AND state = 'done' ORDER BY 1"
    )
    whole = sum(
        all(np.isfinite(array).all() for array in np.load(io.BytesIO(arrays)).values())
        for *_, arrays in stored
    )
    one_each = [(version,) for version, *_ in stored] == trained
    live = [version for version, is_live, _ in stored if is_live]
    holds = whole == len(stored) and one_each and live == [stored[-1][0]]
    return holds and clients.lists.keys() == {True}, (
        f"{whole} whole models from {len(trained)} trainings, {len(live)} live; "
        f"{clients.lists[False]} of {clients.lists.total():,} lists short or not finite"
    )


def recovery(stack: Deployment, clients: Clients) -> Verdict:
    """With no client at work, only beat sends messages, and only workers take them."""

    def is_sweeping(party: str) -> bool:
        with redis.Redis.from_url(settings_of(stack.home, party)["REDIS_URL"]) as store:

            def sent() -> int:
                return store.info("commandstats").get("cmdstat_lpush", {}).get("calls", 0)

            before = sent()
            return eventually(lambda: sent() > before and not store.exists("exchange", "batch"))

    sweeping = [party for party in stack.databases if is_sweeping(party)]
    return sweeping == [*stack.databases], f"beat and the workers run at: {', '.join(sweeping)}"


def report(stack: Deployment, clients: Clients) -> bool:
    passed = True
    checks = [writes, orders, experiments, answers, jobs, exchanges, budgets, uploads, models]
    for check in (*checks, *([rounds] if "hub" in stack.databases else []), recovery):
        holds, figures = check(stack, clients)
        print(f"{'ok' if holds else 'FAILED':<7}{check.__name__}: {figures}")
        passed &= holds
    return passed
