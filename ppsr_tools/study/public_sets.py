"""Public data sets, read as their makers publish them: a zip file, or the folder that it holds."""

import gzip
import io
import zipfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import httpx
import numpy as np
from django.conf import settings
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from ppsr.feedback import EVENT, PLAY, RATING
from ppsr.similarity.graph import SocialData
from ppsr_tools.study.evaluation.experiment import Subject, newcomers
from ppsr_tools.study.evaluation.report import EvaluationError
from ppsr_tools.study.folders import NetworkFiles, ServiceFiles
from ppsr_tools.study.subjects import from_files

DOWNLOAD_TIMEOUT_SECONDS = 30
STARS = 5

# A way to read each file, by its name.
Files = Mapping[str, Callable[[], bytes]]
Parties = tuple[ServiceFiles, NetworkFiles | None]


@dataclass(frozen=True)
class PublicSet:
    title: str
    url: str
    credit: str
    read: Callable[[Files, int], Parties]


def from_public_set(name: str, path: Path | None, seed: int) -> Subject:
    """It is downloaded unless `path` is given, and nothing of it is kept."""
    chosen = PUBLIC_SETS[name]
    problem = f"{path or chosen.url} cannot be read as {chosen.title}"
    try:
        service, network = chosen.read(_files(path or _download(chosen.url)), seed)
    except EvaluationError:
        raise
    except KeyError as missing:
        raise EvaluationError(f"{problem}: it lacks {missing}.") from None
    except (OSError, ValueError, IndexError, MatReadError, zipfile.BadZipFile) as error:
        raise EvaluationError(f"{problem}: {error}") from None
    subject = from_files(chosen.title, service, network, seed)
    return replace(subject, facts={**subject.facts, "Data by": chosen.credit})


def _download(url: str) -> io.BytesIO:
    try:
        response = httpx.get(url, follow_redirects=True, timeout=DOWNLOAD_TIMEOUT_SECONDS)
        response.raise_for_status()
    except httpx.HTTPError as error:
        reason = str(error).partition("\n")[0]
        raise EvaluationError(
            f"Could not download {url} ({reason}). Fetch it yourself and name it with --path."
        ) from None
    return io.BytesIO(response.content)


def _files(source: Path | io.BytesIO) -> Files:
    if isinstance(source, Path) and source.is_dir():
        return {path.name: path.read_bytes for path in source.glob("*")}
    archive = zipfile.ZipFile(source)
    return {
        PurePath(name).name: zipfile.Path(archive, name).read_bytes for name in archive.namelist()
    }


def _rows(content: bytes, separator: str = "\t", encoding: str = "latin-1") -> list[list[str]]:
    return [line.decode(encoding).split(separator) for line in content.splitlines() if line]


def _service(feedback: np.ndarray, kind: int, items: Mapping[int, dict[str, Any]]) -> ServiceFiles:
    """`feedback` has rows of (user, item id, value). A user's number is their key and link."""
    position = {item: place for place, item in enumerate(items)}
    events = np.zeros(len(feedback), EVENT)
    events["user"], events["type"], events["value"] = feedback[:, 0], kind, feedback[:, 2]
    events["item"] = [position[item] for item in feedback[:, 1].tolist()]
    # Of two rows about one pair, the later stands.
    events = events[::-1][np.unique(feedback[::-1, :2], axis=0, return_index=True)[1]]
    if kind == RATING:
        events["value"] *= settings.PPSR_FEEDBACK.rating_scale / STARS
    user_ids = list(map(str, range(feedback[:, 0].max() + 1)))
    features: list[dict[str, Any]] = [{}] * len(user_ids)
    links = dict(enumerate(user_ids))
    return ServiceFiles(user_ids, features, links, list(items.values()), events, {}, [])


def _network(follows: np.ndarray, posts: Sequence[tuple[int, str]] = ()) -> NetworkFiles:
    """Only users with a tie or a post have an account to link."""
    present = {*follows.ravel().tolist(), *(author for author, _ in posts)}
    no_reactions = [np.zeros((0, 2), np.int64)] * 3
    data = SocialData(max(present) + 1, follows, posts, *no_reactions)
    links = {str(account): account for account in present}
    return NetworkFiles.of(data, links)


def _lastfm(files: Files, seed: int) -> Parties:
    """The words that a user has tagged with stand in for their posts.

    Two things would give answers away, and are left out: a held-out user's tags on an artist, and
    a post's word that is an artist's name.
    """
    artists = _rows(files["artists.dat"](), encoding="utf-8")[1:]
    words = {int(tag): word for tag, word in _rows(files["tags.dat"]())[1:]}
    plays, friends, taggings = (
        np.array(_rows(files[f"user_{name}.dat"]())[1:], np.int64)
        for name in ("artists", "friends", "taggedartists")
    )
    names = {artist[1].casefold() for artist in artists}
    held_out = set(newcomers(np.unique(taggings[:, 0]), seed).tolist())
    tags, posts = defaultdict(list), defaultdict(list)
    for user, artist, tag in taggings[:, :3].tolist():
        if user not in held_out:
            tags[artist].append(words[tag])
        if words[tag].casefold() not in names:
            posts[user].append(words[tag])
    service = _service(plays, PLAY, {int(id_): {"tags": tags[int(id_)]} for id_, *_ in artists})
    return service, _network(friends, [(user, ", ".join(said)) for user, said in posts.items()])


def _ciao(files: Files, seed: int) -> Parties:
    ratings, trust = (
        loadmat(io.BytesIO(files[f"{name}.mat"]()))[name].astype(np.int64)
        for name in ("rating", "trustnetwork")
    )
    rated = ratings[ratings[:, 3] > 0]
    items = {item: {"categories": [str(category)]} for item, category in rated[:, 1:3].tolist()}
    return _service(rated[:, [0, 1, 3]], RATING, dict(sorted(items.items()))), _network(trust)


def _movielens(files: Files, seed: int) -> Parties:
    """Ratings come from `ratings.dat`, or from its first three columns in `ratings.tsv.gz`."""
    if "ratings.tsv.gz" in files:
        text = gzip.decompress(files["ratings.tsv.gz"]())
    else:
        text = files["ratings.dat"]().replace(b"::", b"\t")
    ratings = np.loadtxt(io.BytesIO(text), np.int64, usecols=range(3), ndmin=2)
    movies = _rows(files["movies.dat"](), "::")
    items = {int(movie): {"categories": genres.split("|")} for movie, _, genres in movies}
    return _service(ratings, RATING, items), None


PUBLIC_SETS = {
    "lastfm": PublicSet(
        "Last.FM",
        "https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip",
        "Cantador, Brusilovsky and Kuflik (HetRec 2011), from Last.fm. For non-commercial use.",
        _lastfm,
    ),
    "ciao": PublicSet(
        "Ciao",
        "https://www.cse.msu.edu/~tangjili/datasetcode/ciao.zip",
        "Tang, Gao, Liu and Das Sarma.",
        _ciao,
    ),
    "movielens": PublicSet(
        "MovieLens-1M",
        "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
        "GroupLens Research. For non-commercial use, and not to be redistributed.",
        _movielens,
    ),
}
