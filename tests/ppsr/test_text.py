import pytest

from ppsr.text import words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Green TEA, a cat's toy.Fresh", "green tea cat toy fresh"),
        ("cafe\N{COMBINING ACUTE ACCENT} l'été", "café été"),
        ("我喜欢咖啡", "我 喜欢 咖啡"),
        ("किताब पढ़ना", "किताब पढ़ना"),
        ("แมวกินปลา", "แมว กิน ปลา"),
        ('<p class="big">warm</p><p>socks&nbsp;&amp; hats</p>', "warm socks hats"),
        ("<style>p { color: red }</style><script>let me</script><!-- no -->plain", "plain"),
        ("under < 20 euros <3", "under 20 euros"),
        ("", ""),
    ],
)
def test_words(text, expected):
    assert words(text) == expected.split()
