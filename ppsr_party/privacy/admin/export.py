from typing import Any

from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header

from ppsr_party.console.records import WholeRecord


class Export(WholeRecord):
    slug = "export"
    verb = "view"
    title = "Export"
    submit = "Download"
    explanation = "Everything that is stored about this person, as a JSON file."

    def perform(self, **values: Any) -> HttpResponse:
        reply = JsonResponse(self.owner.export(self.row), json_dumps_params={"indent": 2})
        name = f"{self.model._meta.model_name}-{self.row.pk}.json"
        reply["Content-Disposition"] = content_disposition_header(True, name) or ""
        return reply
