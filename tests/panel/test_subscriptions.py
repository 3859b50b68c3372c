import pytest

from cronledger.model.urls import without_credentials


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://host.example:8443/a@main/b.js", "https://host.example:8443/a@main/b.js"),
        ("https://TOKEN@host.example/a.git", "https://host.example/a.git"),
        ("https://me:p@s/s?w#d@host.example/a.git", "https://host.example/a.git"),
        ("https://host.example/a.py?token=a@b#c", "https://host.example/a.py"),
        (
            "https://mirror.example/https://me:word@host.example/a",
            "https://mirror.example/https://host.example/a",
        ),
        ("https://me:2024/word@host.example/a", "https://host.example/a"),
        ("https://to/ken@host.example/a", "https://host.example/a"),
        ("git@host.example:me/a.git", "host.example:me/a.git"),
    ],
)
def test_a_url_loses_its_credentials(url, kept):
    assert without_credentials(url) == kept
