"""The commands of docs/recipes.md, on invented files of each system's shape."""

import gzip
import re
import shlex
from pathlib import Path

import pytest

from recommender.models import Feedback, Item

PAGE = (Path(__file__).parents[3] / "docs/recipes.md").read_text()


@pytest.fixture
def cook(tmp_path, monkeypatch, load):
    """Writes the files, and runs the commands under a heading. Returns what they print."""
    monkeypatch.chdir(tmp_path)

    def run(heading, files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0].replace("\\\n", "")
        commands = re.findall(r"^ppsr load (.*)", section, re.MULTILINE)
        return "".join(load(*shlex.split(command)) for command in commands)

    return run


def items(*columns):
    return list(Item.objects.order_by("external_id").values_list("external_id", *columns))


def feedback(*columns):
    rows = Feedback.objects.order_by("pk")
    return list(rows.values_list("user__external_id", "item__external_id", "type", *columns))


def test_order_lines(cook):
    lines = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country
9001,10A,TIN WHISTLE,6,2024-03-01 08:26:00,2.5,501,Ireland
9001,10A,TIN WHISTLE,2,2024-03-01 08:26:00,2.5,501,Ireland
9002,11B,found,1,2024-03-02 09:00:00,0,,Ireland
C9003,10A,TIN WHISTLE,-3,2024-03-04 10:00:00,2.5,501,Ireland
"""
    out = cook("A shop's order lines", {"order-lines.csv.gz": gzip.compress(lines.encode())})
    assert items("title") == [("10A", "TIN WHISTLE")]
    assert feedback("quantity") == [("501", "10A", "purchase", 8), ("501", "10A", "return", 3)]
    assert "1 row such as: user_id is required" in out
    assert "9002,11B,found" in Path("guests.csv").read_text()


def test_shopify(cook):
    products = """\
Handle,Title,Body (HTML),Vendor,Type,Tags,Variant SKU,Variant Price,Image Src,Status
jug,Jug,<p>Glazed</p>,Kiln,Kitchen,"clay, blue",JUG-S,9.00,1.jpg,active
jug,,,,,,JUG-L,12.50,2.jpg,
jug,,,,,,,,3.jpg,
vase,Vase,,Kiln,,,VASE,20.00,4.jpg,draft
"""
    orders = """Name,Email,Total,Created at,Lineitem quantity,Lineitem price,Lineitem sku
#1001,ann@example.org,34.00,2024-05-11 09:55:16 -0400,1,9.00,JUG-S
#1001,,,,2,12.50,JUG-L
"""
    cook("Shopify", {"products_export.csv": products, "orders_export.csv": orders})
    assert items("title", "tags", "group_id", "hidden", "attributes__price") == [
        ("JUG-L", "Jug", ["clay", "blue"], "jug", False, "12.50"),
        ("JUG-S", "Jug", ["clay", "blue"], "jug", False, "9.00"),
        ("VASE", "Vase", [], "vase", True, "20.00"),
    ]
    assert feedback("order_id", "price", "timestamp__hour") == [
        ("ann@example.org", "JUG-S", "purchase", "#1001", 9, 13),
        ("ann@example.org", "JUG-L", "purchase", "#1001", 12.5, 13),
    ]


def test_woocommerce(cook):
    products = """\ufeffID,Type,Name,Published,Description,"Regular price",Categories,Tags
7,simple,Scarf,1,Warm,18,"Clothing > Scarves, Sale","wool\\, fine, red"
8,simple,Sock,-1,,4,Clothing,
"""
    lines = """order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty
1,40,7,0,3,2024-05-11 09:55:16,2
2,40,7,0,3,2024-05-11 09:55:16,3
"""
    cook("WooCommerce", {"wc-product-export.csv": products, "wc_order_product_lookup.csv": lines})
    assert items("categories", "tags", "hidden") == [
        ("7", ["Clothing > Scarves", "Sale"], ["wool, fine", "red"], False),
        ("8", ["Clothing"], [], True),
    ]
    assert feedback("order_id", "line_id", "quantity") == [
        ("3", "7", "purchase", "40", "1", 2),
        ("3", "7", "purchase", "40", "2", 3),
    ]


def test_movielens(cook):
    files = {
        "movies.csv": 'movieId,title,genres\n1,"Pond, The (1990)",Drama|War\n',
        "ratings.csv": "userId,movieId,rating,timestamp\n5,1,0.5,1700000000\n",
        "movies.dat": "2::Été, Un: Deux (1991)::Comedy|Drama\n".encode("latin-1"),
        "ratings.dat": "6::2::4::978300000\n",
    }
    cook("MovieLens", files)
    assert items("title", "categories") == [
        ("1", "Pond, The (1990)", ["Drama", "War"]),
        ("2", "Été, Un: Deux (1991)", ["Comedy", "Drama"]),
    ]
    assert feedback("value") == [("5", "1", "rating", 0.5), ("6", "2", "rating", 4)]


def test_personalize(cook):
    events = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE\n1,a,1700000000,click\n1,a,1700000060,watch\n"
    catalogue = "ITEM_ID,GENRES,CREATION_TIMESTAMP\na,Drama|War,1600000000\n"
    cook("Amazon Personalize", {"personalize-items.csv": catalogue, "interactions.csv": events})
    assert items("categories") == [("a", ["Drama", "War"])]
    assert feedback() == [("1", "a", "click"), ("1", "a", "play")]


def test_gorse(cook):
    item = '{"ItemId": "a", "IsHidden": true, "Labels": ["wool"], "Comment": "A cap"}'
    event = (
        '{"FeedbackType": "star", "UserId": "u", "ItemId": "a", "Value": 0, '
        '"Timestamp": "2024-01-02T00:00:00Z", "Updated": "2024-01-02T00:00:00Z", "Comment": ""}'
    )
    cook("Gorse", {"items.jsonl": item, "feedback.jsonl": event})
    assert items("hidden", "tags", "description") == [("a", True, ["wool"], "A cap")]
    assert feedback("value") == [("u", "a", "like", 1)]
