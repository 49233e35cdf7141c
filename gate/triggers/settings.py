"""Addresses and secrets in the config. No message here repeats a value, since any might be a secret."""

from typing import Annotated

from pydantic import AfterValidator, HttpUrl, ValidationError


def parse_url(text: str) -> HttpUrl:
    try:
        return HttpUrl(text)
    except ValidationError:
        raise ValueError("must be a URL that begins with http:// or https://") from None


def _plain_url(text: str) -> str:
    url = parse_url(text)
    if url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("must have no user, password, query or fragment")
    return str(url).rstrip("/")


Url = Annotated[str, AfterValidator(_plain_url)]
