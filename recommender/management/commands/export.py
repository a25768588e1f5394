from ppsr_records.commands import ExportCommand
from recommender.tables import TABLES


class Command(ExportCommand):
    tables = TABLES
