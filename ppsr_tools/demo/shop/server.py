"""Runs the shop, which is a small Django site of its own."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

HERE = Path(__file__).parent


class Server(ThreadedWSGIServer):
    """It has its address at once, since the keys that it needs are made for that."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), WSGIRequestHandler)
        # Under another name than PPSR's, so that browsers take it for another site.
        self.url = f"http://localhost:{self.server_port}"

    @contextmanager
    def serving(self, **shop_settings: object) -> Iterator[None]:
        settings.configure(
            ALLOWED_HOSTS=["localhost", "127.0.0.1"],
            SECRET_KEY=secrets.token_hex(32),
            ROOT_URLCONF="ppsr_tools.demo.shop.views",
            MIDDLEWARE=[
                "whitenoise.middleware.WhiteNoiseMiddleware",
                "django.contrib.sessions.middleware.SessionMiddleware",
                "django.middleware.csrf.CsrfViewMiddleware",
            ],
            SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
            SESSION_COOKIE_NAME="bookshop",
            CSRF_USE_SESSIONS=True,
            TEMPLATES=[
                {
                    "BACKEND": "django.template.backends.django.DjangoTemplates",
                    "DIRS": [HERE / "templates"],
                }
            ],
            WHITENOISE_ROOT=HERE / "public",
            LOGGING={
                "version": 1,
                "disable_existing_loggers": False,
                "loggers": {"django.server": {"level": "ERROR"}},
            },
            **shop_settings,
        )
        self.set_app(get_wsgi_application())
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()
