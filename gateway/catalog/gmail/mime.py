"""Mail as Gmail's API takes and gives it."""

import base64
import contextlib
import email.policy
import html
import re
from collections.abc import Iterator
from email.header import Header
from email.message import EmailMessage
from typing import Any

Json = dict[str, Any]


def header(message: Json, name: str) -> str:
    headers = message.get("payload", {}).get("headers", [])
    return next((one["value"] for one in headers if one["name"].lower() == name.lower()), "")


def text_of(message: Json) -> str:
    """Its plain text, or else the words of its HTML."""
    parts = [part for part in _parts(message.get("payload", {})) if part.get("body", {}).get("data")]
    if plain := [_decode(part) for part in parts if part.get("mimeType") == "text/plain"]:
        return "\n".join(plain)
    page = "\n".join(_decode(part) for part in parts if part.get("mimeType") == "text/html")
    page = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", page)
    return " ".join(html.unescape(page).split())


def attachments_of(message: Json) -> list[str]:
    return [part["filename"] for part in _parts(message.get("payload", {}), files=True) if part.get("filename")]


def _parts(part: Json, files: bool = False) -> Iterator[Json]:
    if files or not part.get("filename"):
        yield part
        for inner in part.get("parts", []):
            yield from _parts(inner, files)


def _decode(part: Json) -> str:
    data = base64.urlsafe_b64decode(part["body"]["data"] + "==")
    charset = re.search(r"charset=\"?([\w-]+)", header({"payload": part}, "Content-Type"), re.IGNORECASE)
    # Gmail converts most text to UTF-8, and leaves the header that names the sender's charset as it was.
    for encoding in ("utf-8", charset[1] if charset else "latin-1"):
        with contextlib.suppress(LookupError, UnicodeError):
            return data.decode(encoding)
    return data.decode(errors="replace")


def compose(recipients: dict[str, list[str]], subject: str, body: str, earlier_ids: list[str]) -> str:
    """The addresses and ids must have been checked. The subject may be any text."""
    subject = " ".join(subject.split())
    # Encoded here, because the library would decode text that looks encoded, line breaks and all.
    is_plain = re.fullmatch(r"[ -~]{0,900}", subject) and "=?" not in subject
    lines = [f"{name}: " + ",\r\n ".join(addresses) for name, addresses in recipients.items() if addresses]
    lines.append("Subject: " + (subject if is_plain else _encoded(subject)))
    if earlier_ids:
        lines += [f"In-Reply-To: {earlier_ids[-1]}", "References: " + "\r\n ".join(earlier_ids)]
    content = EmailMessage(email.policy.SMTP)
    content.set_content(body, cte="quoted-printable")
    return base64.urlsafe_b64encode("\r\n".join([*lines, ""]).encode() + content.as_bytes()).decode()


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Subject").encode(linesep="\r\n")
