from ppsr_party.records.commands import LoadCommand
from recommender.tables import TABLES


class Command(LoadCommand):
    tables = TABLES
    reports = ("clusters.csv",)
