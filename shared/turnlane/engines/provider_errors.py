"""Reads a model server's failure: its reason, and whether trying again can help."""

import json
import re
from collections.abc import Mapping

from turnlane.core.errors import EngineError
from turnlane.core.jsonio import clean_text
from turnlane.engines.failures import CONTEXT_OVERFLOW, MAX_REASON_LENGTH, retry_after
from turnlane.runtime.retrying import NO_QUOTA

# Servers have no common error code for a prompt that is too long, so their messages are matched.
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|maximum (context|prompt|model|sequence) length"
    r"|too many (input )?tokens|(prompt|input)( is)? too long|reduce the length"
    r"|exceeds? the maximum number of tokens|max_position_embeddings|max.model.len|\bn_ctx\b"
    r"|prompt has \d+ tokens|tokens must be <=",
    re.IGNORECASE,
)
# A 429 for one request that is larger than a whole minute's allowance.
_OVER_THE_RATE = re.compile(r"request too large", re.IGNORECASE)
# Anthropic answers an empty balance with a 400.
_NO_CREDIT = "credit balance is too low"
_KEY = re.compile(r"\b(sk|gsk|dsk|xai|hf)[-_][\w*.-]{12,}|(?<=Bearer )[\w*.=+/-]{12,}")


class ProviderError(EngineError):
    """An error from the model server. For an error within a stream, `status` is the equivalent HTTP status."""

    status = 0


def unavailable(reason: str, code: str = "provider_unavailable") -> EngineError:
    return EngineError(reason, code=code, retryable=True)


def not_sent(reason: str) -> EngineError:
    error = ProviderError(f"The framework could not make its request to the model ({reason}).")
    error.status = 400
    return error


def malformed(what: str) -> EngineError:
    return unavailable(f"The model server sent {what}.", "invalid_provider_response")


def read_detail(body: bytes) -> object:
    text = body.decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def from_response(status: int, body: bytes, headers: Mapping[str, str], key: str | None) -> EngineError:
    return from_status(status, read_detail(body), headers, key)


def from_status(
    status: int, detail: object, headers: Mapping[str, str], key: str | None = None
) -> EngineError:
    error = _classify(f"The model server answered {status}", status, detail, key)
    error.retry_after = retry_after(headers) if error.retryable else None
    return error


def from_event(detail: object, key: str | None) -> EngineError:
    """Read an error that came inside a 200 response. It is treated as temporary, unless it says otherwise."""
    status = 500
    if isinstance(detail, dict) and isinstance(detail.get("error"), dict):
        detail = detail["error"]
    if isinstance(detail, dict):
        code = str(detail.get("status_code") or detail.get("code"))
        if re.fullmatch("[45][0-9][0-9]", code):
            status = int(code)
        elif detail.get("type") == "invalid_request_error":
            status = 400
        elif NO_QUOTA in (detail.get("code"), detail.get("type")) or detail.get("type") == "rate_limit_error":
            status = 429
    return _classify("The model server reported an error", status, detail, key)


def _classify(opening: str, status: int, detail: object, key: str | None) -> EngineError:
    reason = " ".join(_reason(detail).split())
    reason = _KEY.sub("[key]", reason.replace(key, "[key]") if key else reason)
    message = clean_text(f"{opening}: {reason[:MAX_REASON_LENGTH] or 'it gave no reason.'}")
    said = str(detail)
    if status == 402 or (400 <= status < 500 and (NO_QUOTA in said or _NO_CREDIT in reason)):
        code = NO_QUOTA
    elif status == 429:
        code = CONTEXT_OVERFLOW if _OVER_THE_RATE.search(said) else "rate_limited"
    elif status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(said)):
        code = CONTEXT_OVERFLOW
    elif status in (408, 409) or status >= 500:
        code = "provider_unavailable"
    elif status in (401, 403):
        code, message = "provider_unauthorized", f"{message} (Check the model's API key.)"
    else:
        code = "provider_rejected"
        message += " (Check the model's name and base URL.)" if status == 404 or status < 400 else ""
    error = ProviderError(message, code=code, retryable=code in ("rate_limited", "provider_unavailable"))
    error.status = status
    return error


def _reason(detail: object) -> str:
    if isinstance(detail, list) and len(detail) == 1:
        return _reason(detail[0])
    if isinstance(detail, dict):
        # OpenRouter's own message says only that the provider behind it failed.
        if isinstance(about := detail.get("metadata"), dict) and (raw := about.get("raw")):
            upstream = read_detail(raw.encode(errors="replace")) if isinstance(raw, str) else raw
            return f"{detail.get('message')}: {_reason(upstream)}"
        for name in ("message", "error", "detail"):
            if detail.get(name):
                return _reason(detail[name])
    return detail if isinstance(detail, str) else json.dumps(detail, ensure_ascii=False, default=str)
