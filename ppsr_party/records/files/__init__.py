"""Records in files. docs/files.md is the reference."""

from ppsr_party.records.files.folder import read_folder
from ppsr_party.records.files.ids import read_ids
from ppsr_party.records.files.writing import write_csv

__all__ = ["read_folder", "read_ids", "write_csv"]
