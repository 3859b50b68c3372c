"""A URL without whatever may be a credential."""

import re

# The panel splices a password in unescaped, and a mirror's URL may have another URL in its path.
# So all up to the last @ goes, unless what follows :// is plainly a host.
_PASSWORD = re.compile(r"(?<=://)(?![\w-]+(?:\.[\w-]+)+(?::\d+)?(?:[/?#]|$)).*@")
_USER = re.compile(r"(?:^|(?<=://))[^/]*@")


def without_credentials(url: str) -> str:
    return _USER.sub("", re.split("[?#]", _PASSWORD.sub("", url))[0])
