"""The present code, started on a home that a release has filled, for each release in turn.

The tests share that home. Each can run alone, but together they need this order: those that only
read come first, and the tutorial, which ends with `down`, comes last.
"""

import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ppsr_tools.stack.program import comes_true
from tests.upgrade import filling, intended, since_0_2_0
from tests.upgrade.filling import NEWCOMERS, READER, read_csv
from tests.upgrade.homes import PARTIES, Home, call, item_ids, logged_in, python, succeed
from tests.upgrade.releases import RELEASES, install, releases_since
from tests.upgrade.snapshots import Allowed, differences, snapshot

pytestmark = pytest.mark.slow


def since(version):
    """For a test of what earlier releases could not store."""
    releases = releases_since(version)
    return pytest.mark.parametrize("release", releases, indirect=True, scope="module", ids=str)


@pytest.fixture(scope="module", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def upgrade(release, tmp_path_factory, pytestconfig):
    source = install(release, pytestconfig.cache.mkdir("releases"))
    folder = tmp_path_factory.mktemp("upgrade").resolve()
    old = Home(folder / "home", source / ".venv/bin")
    try:
        released = filling.fill(old, release, source, folder)
    finally:
        old.run("down")
    home = Home(old.path, Path(sys.executable).parent)
    try:
        home.run("up", "--detach")
        yield released, home
    finally:
        home.run("down")


@pytest.fixture(scope="module")
def released(upgrade):
    return upgrade[0]


@pytest.fixture(scope="module")
def home(upgrade):
    return upgrade[1]


@pytest.fixture(scope="module")
def status(home):
    return home.status()


def eventually(condition):
    assert comes_true(condition, timeout=180, interval=0.5), "it never happened"


def require_whole(release, tables, home, allowed):
    declared = {"moved": intended.moved(release), "rebuilt": intended.rebuilt(release)}
    if found := differences(tables, home, allowed, **declared):
        advice = "If a migration means this, declare it in tests/upgrade/intended.py."
        pytest.fail("\n".join(["Released data did not survive:", *found, advice]), pytrace=False)


def require_same(old, new):
    """An answer may have gained fields, at any depth."""

    def old_fields_of(new, old):
        if isinstance(old, dict) and isinstance(new, dict):
            return {name: old_fields_of(new[name], old[name]) for name in old.keys() & new.keys()}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return list(map(old_fields_of, new, old))
        return new

    assert old_fields_of(new, old) == old


def require_new_exchange(home, status, user):
    """This needs the pairing's credential, and the private keys of both parties."""
    follows = [{"follower_id": user, "followee_id": f"acct-{n:03}"} for n in range(10, 30)]
    call(status["provider"], "POST", "follows", follows)
    link = call(status["provider"], "POST", "consent", {"account_id": user})
    sign_up = {"user_id": user, "social_id": link["social_id"]}
    call(status["recommender"], "POST", "users", [sign_up])
    assert home.lists([user], "social")[user]


def verified_entries(released, home, ledger):
    """How many entries of an exported ledger verify under the keys that the release exported."""
    verdict = home.run("verify-ledger", ledger, "--keys", released.files / "keys.json")
    return int(re.search(r"(\d+) entries", verdict)[1])


def test_every_table_column_row_and_value_is_kept(release, released, home):
    eventually(lambda: not home.query("provider", "SELECT 1 FROM osn_provider_withdrawal"))
    require_whole(release, intended.after_upgrade(released), home, intended.AFTER_UPGRADE)


def test_it_was_the_released_code_that_filled_the_home(released):
    shipped = {path.stem for path in released.source.glob("recommender/migrations/0*.py")}
    applied = released.tables["recommender", "django_migrations"].rows
    assert {row["name"] for row in applied if row["app"] == "recommender"} == shipped


def test_the_release_put_rows_in_every_table(released):
    filled = {name for (_, name), table in released.tables.items() if table.rows}
    # That one has rows only while an epoch is being uploaded.
    assert filled == {name for _, name in released.tables} - {"osn_provider_epochstep"}


@since("0.2.0")
def test_the_comparison_names_each_kind_of_loss_unless_it_is_declared(home):
    before = {
        key: table for key, table in snapshot(home, ["hub"]).items() if key == ("hub", "auth_user")
    }
    [admin] = before["hub", "auth_user"].rows

    def found(query="SELECT * FROM auth_user", tables=before, **declared):
        return differences(tables, home, Allowed(), moved={"auth_user": query}, **declared)

    def with_admin(**changes):
        row = admin | changes
        table = replace(before["hub", "auth_user"], columns=[*row], rows=[row])
        return {("hub", "auth_user"): table}

    assert found() == []
    assert found(tables={("hub", "gone"): before["hub", "auth_user"]}) == [
        "hub: table gone is lost"
    ]
    assert found(tables=with_admin(id=99)) == [
        "hub: table auth_user lost 1 row(s), first id=99",
        "hub: table auth_user gained 1 row(s), first id=1",
    ]
    assert found(tables=with_admin(username="root")) == [
        "hub: column auth_user.username changed in 1 row(s), first id=1: 'root' is now 'admin'"
    ]
    with_login = with_admin(login="admin")
    assert found(tables=with_login) == ["hub: column auth_user.login is lost"]
    assert found("SELECT *, username AS login FROM auth_user", with_login) == []
    assert found(tables=with_login, rebuilt={"auth_user.login"}) == []


def test_api_keys_keep_their_scopes_and_a_revoked_one_stays_revoked(released, status):
    for party in ["recommender", "provider", "member-b"]:
        assert status[party]["api_key"] == released.status[party]["api_key"]
    shop = status["recommender"]
    assert item_ids(call(shop, "GET", "popular-items", key=released.app_key))
    call(shop, "GET", "users", key=released.app_key, expect=403)
    call(shop, "GET", "popular-items", key=released.revoked_key, expect=401)


def test_operators_log_in_with_their_passwords_and_permissions(released, status):
    for party, old in released.status.items():
        with logged_in(status[party], old["admin_user"], old["admin_password"]) as browser:
            assert browser.get("").status_code == 200
    with logged_in(status["recommender"], *filling.OPERATOR) as browser:
        assert browser.get("recommender/item/").status_code == 200
        assert browser.get("auth/user/").status_code == 403


def test_the_old_model_serves_without_a_training(released, home, status):
    shop = status["recommender"]
    similar = item_ids(call(shop, "GET", "similar-items", item_id=filling.ITEM))
    assert len(similar) == 10
    assert similar == released.similar
    # The blend of the model's sources may be improved, but not into another list altogether.
    recommended = item_ids(call(shop, "GET", "recommendations", user_id=READER))
    assert len(set(recommended) & set(item_ids(released.recommended))) >= 5

    [model] = released.tables["recommender", "recommender_modelversion"].rows
    versions = home.query("recommender", "SELECT id, is_live FROM recommender_modelversion")
    assert versions == [(model["id"], True)]
    assert len(home.query("recommender", "SELECT 1 FROM workers_job WHERE kind = 'train'")) == 1


@since("0.2.0")
def test_a_history_keeps_its_repeats_orders_and_returns(released, status):
    shop, shopper = status["recommender"], since_0_2_0.SHOPPER
    history = released.answers["history"]
    assert len(history) == 9
    require_same(history, call(shop, "GET", "users/export", user_id=shopper)["feedback"])
    latest = call(shop, "GET", "feedback", user_id=shopper)["results"]
    require_same(released.answers["feedback"], latest)
    sent_again = call(shop, "POST", "feedback", history)
    assert (sent_again["created"], sent_again["updated"]) == (0, 0)


@since("0.2.0")
def test_the_sources_that_use_time_and_the_scenarios_give_the_same_lists(released, status):
    shop, lists = status["recommender"], released.answers["lists"]
    for source in since_0_2_0.SOURCES_OF_TIME:
        assert source in {named for _, named in lists[source]}
    assert [item for item, _ in lists["buy-again"]] == [since_0_2_0.BOUGHT]
    assert lists["bought-together"]
    assert lists["every rule"][2] == (since_0_2_0.PINNED, "pinned")
    assert since_0_2_0.lists(shop) == lists
    require_same(released.answers["scenarios"], call(shop, "GET", "scenarios")["results"])


def require_same_experiments(released, shop):
    """What 0.2.0 showed as a variant's figures are now those that it is credited with."""

    def results():
        return call(shop, "GET", "experiments")["results"]

    eventually(lambda: all(each["counted_at"] for each in results()))
    today = [
        each | {"variants": [variant | variant["credited"] for variant in each["variants"]]}
        for each in results()
    ]
    require_same(released.answers["experiments"], today)


@since("0.2.0")
def test_an_experiment_keeps_its_variants_and_results_and_runs_on(released, status):
    shop, variants = status["recommender"], released.answers["variants"]

    def running():
        return call(shop, "GET", "experiments", name="running")["results"][0]

    def total(experiment, figure):
        return round(sum(each["users"] * figure(each) for each in experiment["variants"]))

    before = released.answers["experiments"][1]
    assert total(before, lambda variant: variant["revenue_per_user"]["value"]) == 6 * 15
    assert set(variants.values()) == {"blend", "bestsellers"}
    served = {user: since_0_2_0.ask_in_experiment(shop, user)["variant"] for user in variants}
    assert served == variants
    exports = {user: call(shop, "GET", "users/export", user_id=user) for user in variants}
    assert {user: each["experiments"]["running"] for user, each in exports.items()} == variants
    require_same_experiments(released, shop)

    answer = since_0_2_0.ask_in_experiment(shop, "late-buyer")
    assert call(shop, "GET", "users", user_id="late-buyer")["results"] == []
    purchase = {"user_id": "late-buyer", "item_id": item_ids(answer)[0], "type": "purchase"}
    call(shop, "POST", "feedback", [purchase | {"answer_id": answer["answer_id"], "price": 10}])
    eventually(lambda: total(running(), lambda each: each["revenue_per_user"]["value"]) == 100)
    assert total(running(), lambda variant: 1) == total(before, lambda variant: 1) + 1


def test_an_old_cursor_gives_the_next_page(released, status):
    cursor = released.recommended["next_cursor"]
    page = call(status["recommender"], "GET", "recommendations", user_id=READER, cursor=cursor)
    assert len(set(item_ids(page)) - set(item_ids(released.recommended))) == 10


def test_stored_social_lists_serve_without_an_exchange(released, home, status):
    assert all(released.social_lists.values())
    assert home.lists(NEWCOMERS, "social", "--no-exchange") == released.social_lists
    answer = call(status["recommender"], "GET", "recommendations", user_id=NEWCOMERS[0])
    assert answer["social"] == "ready"
    assert "social" in {item["source"] for item in answer["items"]}


def test_the_erased_the_withdrawn_and_the_hidden_stay_so(status):
    shop = status["recommender"]
    assert call(shop, "GET", "users", user_id=filling.ERASED)["results"] == []
    assert call(shop, "GET", "recommendations", user_id=filling.WITHDRAWN)["social"] == "not_linked"
    ranked = call(shop, "POST", "rerank", {"item_ids": [filling.HIDDEN_ITEM, filling.ITEM]})
    assert item_ids(ranked) == [filling.ITEM]


def test_of_two_users_with_one_social_id_the_first_keeps_it(released, home, status):
    shop = status["recommender"]
    [reader] = call(shop, "GET", "users", user_id=READER)["results"]
    old_lists = released.tables["recommender", "recommender_exchange"].rows
    assert any(row["items"] for row in old_lists if row["social_id"] == reader["social_id"])
    assert call(shop, "GET", "recommendations", user_id=READER)["social"] == "ready"
    assert call(shop, "GET", "recommendations", user_id=filling.TWIN)["social"] == "not_linked"
    again = {"user_id": filling.TWIN, "social_id": reader["social_id"]}
    call(shop, "POST", "users", [again], expect=400)


def test_the_old_rounds_result_serves(released, home):
    assert released.federated_lists[READER]
    assert home.lists([READER], "mukgcn") == released.federated_lists


def test_the_stored_ledger_and_an_old_export_of_it_verify(released, home):
    entries = len(released.tables["hub", "federation_hub_entry"].rows)
    assert f" {entries} entries" in home.run("hub", "verify")
    assert verified_entries(released, home, released.files / "ledger.jsonl") > 0


def test_old_exports_load_and_say_what_is_already_stored(released, home, tmp_path):
    export = shutil.copytree(released.files / "recommender", tmp_path / "recommender")
    with pytest.raises(AssertionError, match="social_id"):
        home.run("load", export)  # It gives two users one social id.
    unlinked = {filling.TWIN}
    if released.release.is_at_least("0.2.0"):
        unlinked.add(since_0_2_0.WITHDRAWN_LATE)
    lines = (export / "users.csv").read_text().splitlines(keepends=True)
    (export / "users.csv").write_text("".join(x for x in lines if x.split(",")[0] not in unlinked))

    summaries = home.run_together(
        ["load", export],
        ["provider", "load", released.files / "provider"],
    )
    counts = re.findall(r"(\S+) created, (\S+) updated", "".join(summaries))
    assert counts == [("0", "0")] * 9  # the recommender has four tables, and the provider five


def require_new_epoch(released, home):
    """Waits until it serves. Then neither party may have a row or a decoder of an older one."""
    serving = "SELECT reference::text FROM {}_epoch WHERE state = 'serving'"
    eventually(lambda: home.query("recommender", serving.format("recommender")))
    assert home.query("provider", serving.format("osn_provider") + " AND is_key_proved")

    tables = snapshot(home, ["recommender", "provider"])

    def kept(party, table, column):
        old = {json.dumps(row[column]) for row in released.tables[party, table].rows}
        rows = tables[party, table].rows
        assert old
        assert rows
        return old & {json.dumps(row[column]) for row in rows}

    assert not kept("recommender", "recommender_epoch", "reference")
    assert not kept("recommender", "recommender_epoch", "key_id")
    assert not kept("recommender", "recommender_member", "epoch_id")
    assert not kept("provider", "osn_provider_epoch", "reference")
    assert not kept("provider", "osn_provider_epoch", "modulus")
    assert not kept("provider", "osn_provider_member", "row")
    if released.release.is_at_least("0.2.0"):
        assert not kept("recommender", "recommender_member", "row")
        assert not kept("recommender", "recommender_storeddecoder", "arrays")
        assert not kept("recommender", "recommender_epoch", "axes")


def test_the_pair_moves_to_a_new_epoch_by_itself_and_the_old_rows_key_is_destroyed(released, home):
    require_new_epoch(released, home)
    sizes = home.query("provider", "SELECT DISTINCT length(row) FROM osn_provider_member")
    assert sizes == [(512,)]

    old_keys = released.tables["recommender", "ppsr_privacy_key"].rows
    old_keys = [key["fingerprint"] for key in old_keys if key["purpose"] == "rows"]
    assert old_keys
    # A replaced key has an hour's grace, which has to pass.
    home.query("recommender", "UPDATE ppsr_privacy_key SET created_at = now() - interval '2 hours'")
    home.run(*python("from ppsr_party.privacy import keyring; keyring.prune()"))
    left = "SELECT 1 FROM ppsr_privacy_key WHERE fingerprint = ANY(%s)"
    assert home.query("recommender", left, [old_keys]) == []


@since("0.2.0")
def test_a_spent_budget_stays_spent(released, home, status):
    """The release has charged that account all four of its year's units."""
    require_new_epoch(released, home)
    [link] = call(status["provider"], "GET", "links", account_id=since_0_2_0.CHARGED_LATE)[
        "results"
    ]
    [(user,)] = home.query(
        "recommender",
        "SELECT external_id FROM recommender_user WHERE social_id = %s",
        [link["social_id"]],
    )
    call(
        status["recommender"], "POST", "users", [{"user_id": user, "social_id": link["social_id"]}]
    )
    refusal = "SELECT refusal FROM recommender_exchange WHERE social_id = %s AND refusal <> ''"
    eventually(lambda: home.query("recommender", refusal, [link["social_id"]]))
    assert home.query("recommender", refusal, [link["social_id"]]) == [("target_budget",)]


@since("0.2.0")
def test_a_training_does_not_read_old_sketches_along_the_new_axes(released, home):
    home.run("train", "--force")
    old = intended.after_upgrade(released)["recommender", "recommender_exchange"].rows
    assert all(row["sketch"] and row["items"] for row in old)
    rows = snapshot(home, ["recommender"])["recommender", "recommender_exchange"].rows
    now = {row["user_id"]: row for row in rows}
    # The training asks again for the users whom it samples. The others' rows stay as they were.
    kept = [row for row in old if now[row["user_id"]]["sketch"] == row["sketch"]]
    assert len(NEWCOMERS) <= len(kept) < len(old)
    require_same(kept, [now[row["user_id"]] for row in kept])
    assert all(now[row["user_id"]]["items"] for row in old)


def test_the_old_pairing_and_sealed_keys_complete_a_new_exchange(home, status):
    require_new_exchange(home, status, "after-the-upgrade")


def test_a_further_round_fuses_a_new_upload_and_extends_the_ledger(
    released, home, status, tmp_path
):
    # A member uploads anew only once it has a hundred more users.
    demo = released.source / "fixtures/demo/recommender"
    users = [
        {"user_id": f"new-{row['user_id']}", "age": int(row["age"])}
        for row in read_csv(demo / "users.csv")
        if row["age"]
    ]
    likes = [
        {"user_id": f"new-{row['user_id']}", "item_id": row["item_id"], "type": row["type"]}
        for row in read_csv(demo / "feedback.csv")
        if row["type"] == "like"
    ]
    call(status["member-b"], "POST", "users", users)
    call(status["member-b"], "POST", "feedback", likes)

    def cohorts():
        drawn = "SELECT count(*) FROM federation_member_draw WHERE cohort_id <> ''"
        return [home.query(party, drawn)[0][0] for party in ("recommender", "member-b")]

    own, others = cohorts()
    home.run("hub", "round")
    if released.release.is_at_least("0.2.0"):
        assert cohorts() == [own, others + 1], "those who were counted are not drawn again"
    served = "SELECT round FROM federation_member_checkedfusion WHERE is_served"
    assert home.query("recommender", served) == home.query("member-b", served) == [(2,)]
    home.run("hub", "export-ledger", tmp_path / "ledger.jsonl")
    old_entries = len(released.tables["hub", "federation_hub_entry"].rows)
    assert verified_entries(released, home, tmp_path / "ledger.jsonl") > old_entries


def forget_what_is_carried_over(home):
    """Or the restore would learn it from the database that it replaces, and not from the file."""
    for party in PARTIES:
        home.query(party, "DELETE FROM ppsr_privacy_removal")
        home.query(party, "UPDATE ppsr_api_apikey SET revoked_at = NULL")
    home.query("provider", "DELETE FROM osn_provider_charge")


def test_the_old_backups_restore_whole_and_serve(release, released, home, status, tmp_path):
    home.switch_parties("stop")
    for party in PARTIES:
        # Or a restore that did nothing would pass.
        home.query(party, "UPDATE auth_user SET email = 'since@example.com' RETURNING id")
    restores = {
        party: [*words, "restore", released.files / f"{party}.backup", "--replace"]
        for party, words in PARTIES.items()
    }
    elsewhere = home.settings_only(tmp_path)
    try:
        if release.is_at_least("0.2.0"):
            forget_what_is_carried_over(home)
            for party, arguments in restores.items():
                arguments += ["--carry-over", released.files / f"{party}.carry"]
        else:
            with pytest.raises(AssertionError, match="--unauthenticated"):
                elsewhere.run(*restores["hub"])
            for arguments in restores.values():
                arguments.append("--unauthenticated")
        elsewhere.run_together(*restores.values())
        require_whole(release, intended.after_restore(released), home, intended.AFTER_RESTORE)
        if release.is_at_least("0.2.0"):
            # These make the partner hear of the late withdrawal, and the old model go.
            for party, table in (
                ("provider", "osn_provider_withdrawal"),
                ("recommender", "recommender_erasure"),
            ):
                [(rows,)] = home.query(party, f"SELECT count(*) FROM {table}")
                assert rows > len(released.backed_up[party, table].rows)
    finally:
        home.switch_parties("start")

    shop = status["recommender"]
    similar = call(shop, "GET", "similar-items", key=released.app_key, item_id=filling.ITEM)
    assert item_ids(similar) == released.similar
    if release.is_at_least("0.2.0"):
        require_same_experiments(released, shop)
    require_new_epoch(released, home)
    require_new_exchange(home, status, "after-the-restore")
    # A round fails unless the hub and both members can sign with their restored keys.
    home.run("hub", "round")


def test_the_released_tutorial_still_works(released, home):
    tutorial = (released.source / "docs/tutorial.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL))
    bash = ["bash", "-euo", "pipefail", "-c", script]
    lines = succeed(bash, cwd=released.source, env=home.environment).splitlines()

    answers = [json.loads(line) for line in lines if line.startswith("{") and '"items"' in line]
    assert [len(answer["items"]) for answer in answers] == [3] * script.count("\napi '")
    for answer in answers:
        assert answer.keys() >= {"answer_id", "social", "next_cursor"}
        assert answer["items"][0].keys() >= {"item_id", "title", "score", "source", "reason"}
    assert answers[-1]["social"] == "ready"
    shown = [line.partition(" (")[0] for line in lines if line.startswith("* ")]
    assert len(shown) == 6
    assert shown[0] not in shown[3:]
