"""Every dialect, in the order in which they read a span. A later one may correct an earlier one."""

from spangate.collector.dialects import genai

DIALECTS = (genai.DIALECT,)
