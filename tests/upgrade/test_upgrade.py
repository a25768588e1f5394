"""The present code, started on a home that the released code has filled.

The tests share that home. Each can run alone, but together they need this order: those that only
read come first, and the tutorial, which ends with `down`, comes last.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ppsr_tools.stack.program import comes_true
from tests.upgrade import filling
from tests.upgrade.filling import NEWCOMERS, READER, read_csv
from tests.upgrade.homes import PARTIES, Home, call, install_release, item_ids, logged_in, succeed
from tests.upgrade.snapshots import AFTER_RESTORE, AFTER_UPGRADE, Allowed, differences, snapshot

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory, pytestconfig):
    source = pytestconfig.cache.mkdir("release")  # kept, so that only the first run installs it
    install_release(source)
    folder = tmp_path_factory.mktemp("upgrade").resolve()
    old = Home(folder / "home", source / ".venv/bin")
    try:
        released = filling.fill(old, source, folder)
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


def require_whole(released, home, allowed):
    if found := differences(released.tables, home, allowed):
        advice = "If a migration means this, declare it in tests/upgrade/snapshots.py."
        pytest.fail("\n".join(["Released data did not survive:", *found, advice]), pytrace=False)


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


def test_every_table_column_row_and_value_is_kept(released, home):
    require_whole(released, home, AFTER_UPGRADE)


def test_the_release_put_rows_in_every_table(released):
    filled = {name for (_, name), table in released.tables.items() if table.rows}
    assert filled == {name for _, name in released.tables}


def test_the_comparison_names_each_kind_of_loss_unless_it_is_declared(home):
    before = {key: table for key, table in snapshot(home).items() if key == ("hub", "auth_user")}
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


def test_the_old_rounds_result_serves(released, home):
    assert released.federated_lists[READER]
    assert home.lists([READER], "mukgcn") == released.federated_lists


def test_the_stored_ledger_and_an_old_export_of_it_verify(released, home):
    entries = len(released.tables["hub", "federation_hub_entry"].rows)
    assert f" {entries} entries" in home.run("hub", "verify")
    assert verified_entries(released, home, released.files / "ledger.jsonl") > 0


def test_old_exports_load_and_say_what_is_already_stored(released, home):
    summaries = home.run_together(
        ["load", released.files / "recommender"],
        ["provider", "load", released.files / "provider"],
    )
    counts = re.findall(r"(\S+) created, (\S+) updated", "".join(summaries))
    assert counts == [("0", "0")] * 9  # the recommender has four tables, and the provider five


def test_the_pair_moves_to_proved_rows_under_a_new_key_by_itself(released, home):
    serving = """
        SELECT encode(sha256(modulus), 'hex'), max(length(member.row)) FROM osn_provider_epoch epoch
        JOIN osn_provider_member member ON epoch_id = epoch.id
        WHERE state = 'serving' AND is_key_proved GROUP BY epoch.id
    """
    assert comes_true(lambda: home.query("provider", serving), interval=0.5)
    [(fingerprint, row_bytes)] = home.query("provider", serving)
    old_keys = released.tables["recommender", "ppsr_privacy_key"].rows
    assert fingerprint not in {key["fingerprint"] for key in old_keys}
    assert row_bytes == 512
    assert home.query("provider", "SELECT 1 FROM osn_provider_member WHERE length(row) > 512") == []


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

    home.run("hub", "round")
    served = "SELECT round FROM federation_member_checkedfusion WHERE is_served"
    assert home.query("recommender", served) == home.query("member-b", served) == [(2,)]
    home.run("hub", "export-ledger", tmp_path / "ledger.jsonl")
    old_entries = len(released.tables["hub", "federation_hub_entry"].rows)
    assert verified_entries(released, home, tmp_path / "ledger.jsonl") > old_entries


def test_the_old_backups_restore_whole_and_serve(released, home, status):
    home.switch_parties("stop")
    for party in PARTIES:
        # Or a restore that did nothing would pass.
        home.query(party, "UPDATE auth_user SET email = 'since@example.com' RETURNING id")
    try:
        home.run_together(
            *(
                [*words, "restore", released.files / f"{party}.zip", "--replace"]
                for party, words in PARTIES.items()
            )
        )
        require_whole(released, home, AFTER_RESTORE)
    finally:
        home.switch_parties("start")

    shop = status["recommender"]
    similar = call(shop, "GET", "similar-items", key=released.app_key, item_id=filling.ITEM)
    assert item_ids(similar) == released.similar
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
