import pytest

from ppsr.federation.terms import FederationError, Terms, describe


def test_terms_survive_being_stored_as_text():
    terms = Terms.parse(" sex, income:1000:2500.50 ,age")

    assert str(terms) == "age:18:25:35:45:55:65,income:1000:2500.5,sex"
    assert Terms.parse(str(terms)) == terms


@pytest.mark.parametrize(
    "text", ["", "a,a", ":5", "a:x", "a:2:1", "a:nan", "user_id", "social_id", "a,b,c,d,e,f,g,h,i"]
)
def test_impossible_terms_are_refused(text):
    with pytest.raises(FederationError):
        Terms.parse(text)


@pytest.mark.parametrize(
    ("age", "expected"),
    [(17, "under 18"), ("25", "25–34"), (34.9, "25–34"), (" 35.0 ", "35–44"), (65, "65 or over")],
)
def test_numbers_fall_into_ranges(age, expected):
    assert Terms.parse("age").features({"age": age}) == [("age", expected)]


@pytest.mark.parametrize(
    "spellings", [("F", " f ", "Ｆ"), (7, 7.0, "7", "7.00"), (True, "TRUE"), ("é", "e\u0301")]
)
def test_members_may_spell_a_value_differently(spellings):
    terms = Terms.parse("x")

    assert len({tuple(terms.features({"x": value})) for value in spellings}) == 1


def test_only_plain_values_of_agreed_columns_take_part():
    user = {"age": "unknown", "tags": ["a"], "sex": None, "email": "x@example.org", "zip": "007"}

    assert Terms.parse("age,tags,sex,zip").features(user) == [("zip", "007")]


def test_features_read_as_words():
    assert describe(("age", "25–34")) == "aged 25–34"
    assert describe(("region", "9"), ("age", "25–34")) == "aged 25–34 with region 9"


def test_the_ranges_are_named_as_users_values_are():
    terms = Terms.parse("sex,size:1.5:3:10")
    users = [{"size": size} for size in (0, 2, 5, 11)]

    assert terms.ranges == [feature for user in users for feature in terms.features(user)]
