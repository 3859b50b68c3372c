"""The languages of notifications, by the names that people and systems give them."""

import os
import re

from cronledger.model.errors.catalog import PhrasedError

_NAMES = {
    "en": ("en", "english", "英文", "英语"),
    "zh": ("zh", "cn", "chinese", "中文", "简体中文", "汉语"),
}


def language_named(name: str) -> str | None:
    """Finds a language by its name, or by a tag or a locale such as zh-CN or zh_CN.UTF-8."""
    first = re.split("[-_.]", name.strip().lower())[0]
    return next((language for language, names in _NAMES.items() if first in names), None)


def parse_language(text: str) -> str:
    if language := language_named(text):
        return language
    raise PhrasedError("not_a_language")


def language_of_locale() -> str:
    """Reads the locale's variables themselves, since a container has few locales installed."""
    named = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    return language_named(next(filter(None, named), "")) or "en"
