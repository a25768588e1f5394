"""The shop's pages. All that it knows of a customer is in their cookie."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import httpx
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ppsr_tools.demo.shop import recommender
from ppsr_tools.demo.shop.recommender import SHOP

BOOKS: dict[str, dict[str, str]] = SHOP["books"]
GENRES = sorted({book["categories"] for book in BOOKS.values()})
# A cookie has room for no more.
LARGEST_CART = 20


def _page(request: HttpRequest, name: str, **context: object) -> HttpResponse:
    session = request.session
    shared = {
        "ppsr_url": SHOP["ppsr_url"],
        "browser_key": SHOP["browser_key"],
        "genres": GENRES,
        "here": request.path,
        "customer": session.get("customer"),
        "consent": session.get("consent"),
        "cart": [BOOKS[item_id] for item_id in session.get("cart", [])],
        "news": session.pop("news", ""),
    }
    return render(request, f"{name}.html", shared | context)


def _back(request: HttpRequest) -> HttpResponse:
    wanted = request.POST.get("next", "")
    return redirect(wanted if url_has_allowed_host_and_scheme(wanted, None) and wanted else "/")


def home(request: HttpRequest) -> HttpResponse:
    return _page(request, "home", books=list(BOOKS.values())[:6])


def genre(request: HttpRequest, name: str) -> HttpResponse:
    if name not in GENRES:
        raise Http404
    books = [book for book in BOOKS.values() if book["categories"] == name]
    return _page(request, "genre", genre=name, books=books)


def book(request: HttpRequest, item_id: str) -> HttpResponse:
    if item_id not in BOOKS:
        raise Http404
    return _page(request, "book", book=BOOKS[item_id], tags=BOOKS[item_id]["tags"].split("|"))


def cart(request: HttpRequest) -> HttpResponse:
    item_ids = request.session.get("cart", [])
    if request.method == "POST":
        kept = [each for each in item_ids if each not in request.POST.values()]
        added = [each for each in request.POST.getlist("add") if each in BOOKS]
        request.session["cart"] = (kept + added)[-LARGEST_CART:]
        return redirect("/cart")
    total = sum(Decimal(BOOKS[item_id]["price"]) for item_id in item_ids)
    return _page(request, "cart", total=total, item_ids="|".join(item_ids))


@require_POST
def buy(request: HttpRequest) -> HttpResponse:
    session = request.session
    if not (session.get("customer") and session.get("cart")):
        return redirect("/cart")
    order = {"user_id": session["customer"], "order_id": secrets.token_hex(4)}
    order["timestamp"] = datetime.now(UTC).isoformat()
    lines = [order | {"item_id": id, "price": BOOKS[id]["price"]} for id in session.pop("cart")]
    if session.get("consent") == "true":
        session["unreported"] = [*session.get("unreported", []), *lines]
        with suppress(httpx.HTTPError):
            _report_orders(request)
    session["news"] = f"Thank you for order {order['order_id']}. Nothing was charged."
    return redirect("/")


def _report_orders(request: HttpRequest) -> None:
    """An order goes through while PPSR is down, and is reported when it is back."""
    if lines := request.session.get("unreported"):
        recommender.report(lines)
        del request.session["unreported"]


@never_cache
def token(request: HttpRequest) -> HttpResponse:
    if not (customer := request.session.get("customer")):
        return HttpResponse(status=204)
    try:
        _report_orders(request)
        return JsonResponse(recommender.token_for(customer))
    except httpx.HTTPError:
        return HttpResponse(status=503)


def account(request: HttpRequest) -> HttpResponse:
    """A real shop would ask for a password."""
    if request.method != "POST":
        return _page(request, "account", provider_url=SHOP["provider_url"])
    name = slugify(request.POST.get("name", "")[:40], allow_unicode=True)
    request.session["customer"] = name
    if name:
        return redirect("/cart" if request.session.get("cart") else "/")
    is_leaving = "name" not in request.POST
    request.session["news"] = "You have signed out." if is_leaving else "Use letters or digits."
    return redirect("/account")


@require_POST
def consent(request: HttpRequest) -> HttpResponse:
    request.session["consent"] = "true" if "agree" in request.POST else "false"
    return _back(request)


urlpatterns = [
    path("", home),
    path("genres/<name>", genre),
    path("books/<item_id>", book),
    path("cart", cart),
    path("buy", buy),
    path("account", account),
    path("consent", consent),
    path("token", token),
]
