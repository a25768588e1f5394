import io
import json
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from django.contrib.auth.models import User as Operator
from django.core.management import CommandError, call_command
from scipy.io import savemat

from ppsr_tools.study.evaluation.experiment import newcomers
from ppsr_tools.study.evaluation.report import EvaluationError
from ppsr_tools.study.public_sets import PUBLIC_SETS, from_public_set
from recommender.evaluations import Evaluation
from recommender.models import ModelVersion
from tests import shop

DEMO = Path(__file__).parents[2] / "fixtures" / "demo"


@pytest.fixture
def evaluate(database, tmp_path):
    def run(*arguments):
        printed = io.StringIO()
        call_command("evaluate", *map(str, arguments), "--out", tmp_path / "out", stdout=printed)
        sections = json.loads((tmp_path / "out" / "report.json").read_text())["sections"]
        tables = {name: rows for section in sections for name, rows in section["tables"].items()}
        return printed.getvalue(), tables

    return run


@pytest.mark.slow
def test_a_folder_is_evaluated_with_both_parties(evaluate, tmp_path):
    printed, tables = evaluate(DEMO, "--users", 60, "--by-users")
    methods = ["Popularity", "ALS", "RM-SV", "RM-MV", "RM-SVS", "PPSR", "Blend"]
    rows = {row["Method"]: row for row in tables["Precision@10"]}
    assert list(rows) == [*methods, "Lead", "Users"]
    assert rows["Users"]["0 likes"] == 60
    lead = rows["Lead"]["0 likes"]
    assert lead["mean"] > lead["margin"]
    assert f"{lead['mean']:.3f}" in printed
    assert {row["list_length"] for row in tables["Every figure"]} == {*range(3, 11), 20, 50}
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 5


@pytest.mark.slow
def test_a_folder_with_times_is_split_in_time(evaluate):
    printed, tables = evaluate(DEMO, "--users", 60)
    assert "In time" in printed
    rows = {row["Question"]: row for row in tables["Against the best plain baseline"]}
    # One of the 60 users chose nothing that was new to them.
    assert (rows["discovery"]["Asked"], rows["discovery"]["Winner"]) == (59, "Blend")


def test_the_database_is_evaluated_and_the_admin_shows_the_report(api, evaluate, client):
    shop.fill(api)
    _, tables = evaluate()
    assert "PPSR" not in [row["Method"] for row in tables["Precision@10"]]
    assert not ModelVersion.objects.exists()
    client.force_login(Operator.objects.create_superuser("operator"))
    page = client.get(f"/admin/recommender/evaluation/{Evaluation.objects.get().pk}/change/").text
    assert '<iframe sandbox title="Report" srcdoc="&lt;!doctype html&gt;' in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to evaluate"),
        (["nowhere"], "must hold a folder `recommender`"),
        ([DEMO, "--dataset", "ciao"], "not both"),
        (["--path", DEMO], "needs --dataset"),
        (["--dataset", "lastfm", "--path", DEMO], "lacks 'artists.dat'"),
        (["--dataset", "lastfm", "--path", DEMO / "README.md"], "not a zip file"),
        (["--dataset", "lastfm", "--path", "nowhere"], "No such file"),
        (["--users", 0], "at least 1"),
    ],
)
def test_mistakes_are_named(evaluate, arguments, message):
    with pytest.raises(CommandError, match=message):
        evaluate(*arguments)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves invented files, zipped, in the place of a public set's makers."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def serve(name, files):
        url = f"http://127.0.0.1:{server.server_port}/{name}.zip"
        monkeypatch.setitem(PUBLIC_SETS, name, replace(PUBLIC_SETS[name], url=url))
        if files:
            with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
                for file, content in files.items():
                    archive.writestr(f"inner/{file}", content)

    yield serve
    server.shutdown()
    server.server_close()


def likes_in(subject):
    liked = subject.data.opinions.where(subject.data.opinions.likings > 0)
    return list(zip(liked.users.tolist(), liked.items.tolist(), strict=True))


def test_movielens_is_downloaded(publish):
    movies = "3::Café (1990)::Drama|War\n9::Other (1991)::Drama\n".encode("latin-1")
    publish("movielens", {"movies.dat": movies, "ratings.dat": "1::9::5::77\n2::3::3::78\n"})
    subject = from_public_set("movielens", None, seed=0)
    assert likes_in(subject) == [(1, 1)]
    assert subject.data.contents[0].categories == ["Drama", "War"]


def test_of_ciaos_repeated_ratings_the_later_counts(publish):
    tables = {
        "rating": [
            [1, 5, 2, 1, 0],
            [1, 5, 2, 5, 0],
            [2, 5, 2, 5, 0],
            [2, 5, 2, 3, 0],
            [2, 6, 2, 0, 0],
        ],
        "trustnetwork": [[1, 2]],
    }
    files = {f"{name}.mat": io.BytesIO() for name in tables}
    for name, rows in tables.items():
        savemat(files[f"{name}.mat"], {name: rows})
    publish("ciao", {name: file.getvalue() for name, file in files.items()})
    subject = from_public_set("ciao", None, seed=0)
    assert likes_in(subject) == [(1, 0)]
    assert len(subject.data.items) == 1


def test_lastfm_artists_carry_no_held_out_users_tags(publish):
    users = np.arange(1, 21)
    publish(
        "lastfm",
        {
            "artists.dat": "id\tname\r\n4\tBjörk\r\n",
            "tags.dat": "id\ttag\r\n" + "".join(f"{user}\tby{user}\r\n" for user in users),
            "user_artists.dat": "u\ta\tw\r\n" + "".join(f"{user}\t4\t9\r\n" for user in users),
            "user_friends.dat": "u\tf\r\n1\t2\r\n",
            "user_taggedartists.dat": "head\r\n" + "".join(f"{u}\t4\t{u}\t1\r\n" for u in users),
        },
    )
    known = np.setdiff1d(users, newcomers(users, seed=0))
    (artist,) = from_public_set("lastfm", None, seed=0).data.contents
    assert artist.tags == [f"by{user}" for user in known]
    assert len(known) < len(users)


def test_a_failed_download_points_to_the_path_option(publish):
    publish("ciao", {})
    with pytest.raises(EvaluationError, match=r"404.*--path"):
        from_public_set("ciao", None, seed=0)
