"""HTTP for triggers, with errors that are safe to log."""

import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from spangate.gate.triggers.base import Undelivered

if TYPE_CHECKING:
    import httpx


@asynccontextmanager
async def connection(**options: Any) -> AsyncIterator["httpx.AsyncClient"]:
    """Follows no redirect. Has no timeout, since the dispatcher limits the attempt as a whole."""
    import httpx  # every command loads the config, and few need this

    logging.getLogger("httpx").setLevel(logging.WARNING)  # below that, it logs each URL
    try:
        async with httpx.AsyncClient(timeout=None, **options) as client:
            yield client
    except httpx.HTTPError as error:
        raise Undelivered(_explain(error)) from None


def _explain(error: BaseException) -> str:
    """By type alone: an error's own text may quote the URL, a header or the answer."""
    while cause := error.__cause__ or error.__context__:
        error = cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause  # one for each address
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the server's certificate is not trusted, or is for another name"
    return f"no answer: {type(error).__name__}"
