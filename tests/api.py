"""A client app's view of either party's API."""

import json

from django.test import Client


class Api:
    def __init__(self, key, address="127.0.0.1", **headers):
        self.key = key
        headers["Authorization"] = f"Bearer {key}"
        self.client = Client(headers=headers, REMOTE_ADDR=address)

    @classmethod
    def with_key(cls, scopes=("read", "write"), **options):
        from ppsr_party.api import keys

        return cls(keys.issue(name="tests", scopes=scopes, **options))

    def send(self, method, route, body="", **query):
        """The response, whatever its status. A body that is text is sent as it is."""
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        return self.client.generic(
            method, f"/api/v1/{route}", content, "application/json", query_params=query
        )

    def get(self, route, **query):
        return self._expect(200, self.send("GET", route, **query)).json()

    def post(self, route, body, **query):
        return self._expect(200, self.send("POST", route, body, **query)).json()

    def delete(self, route, **query):
        self._expect(204, self.send("DELETE", route, **query))

    def ids(self, route="recommendations", **query):
        return [item["item_id"] for item in self.get(route, **query)["items"]]

    def records(self, route, **query):
        return self.get(route, **query)["results"]

    @staticmethod
    def _expect(status, response):
        assert response.status_code == status, response.content
        return response
