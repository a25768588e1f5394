"""Erasing a user leaves what is uploaded of the catalogue as it was."""

from federation.member.context import read_data
from ppsr.federation.data import CodedData
from tests.federations import TERMS, keys_of


def test_erasing_a_user_deletes_their_facts_and_none_of_the_catalogues(api, settings):
    def uploaded():
        return CodedData.of(read_data(TERMS), TERMS, keys_of("a")).facts.tolist()

    settings.PPSR_CATALOGUE_RELATIONS = ["year"]
    facts = [("film", "year", "1995"), ("film", "bought by", "1995"), ("1995", "year", "1970")]
    records = [dict(zip(("head", "relation", "tail"), fact, strict=True)) for fact in facts]
    api.post("items", [{"item_id": "film"}])
    api.post("facts", records)
    before = uploaded()

    api.post("users", [{"user_id": "1995"}])
    assert uploaded() == before
    api.delete("users", user_id="1995")

    assert api.records("facts") == records[:1]
    assert uploaded() == before
    assert len(before) == 1
