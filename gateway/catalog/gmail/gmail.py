"""Reads, sends and labels mail through Gmail's REST API."""

import asyncio
import html
import re
from typing import Annotated, Optional

from maestro_skills import HttpError, HttpTransport, OAuth2, Rate, operation, skill
from pydantic import BaseModel, Field, StringConstraints

from .mime import Json, attachments_of, compose, header, text_of

ME = "/gmail/v1/users/me"
# Gmail refuses a user who has too many requests open.
FETCHED_AT_ONCE = 5
MAX_BODY_CHARACTERS = 8000

# It goes into a path.
ThreadId = Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z]{1,64}$")]
# One bare address, so that no text can add a header or a recipient.
Address = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=254, pattern=r"^[A-Za-z0-9.#$&'*+/=^_~-]+@[A-Za-z0-9.-]+$")
]
LabelName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=225)]


class ListInboxIn(BaseModel):
    query: str = Field("", description="A search in Gmail's syntax, such as `from:ann is:unread`.")
    max_results: int = Field(25, ge=1, le=100, description="How many threads to give.")


class Thread(BaseModel):
    id: str
    subject: str
    sender: str
    snippet: str
    received_at: int = Field(description="When its latest message came, in milliseconds since 1970.")


class ReadThreadIn(BaseModel):
    thread_id: ThreadId = Field(description="The `id` from list_inbox.")


class Mail(BaseModel):
    id: str
    subject: str
    sender: str
    to: str
    received_at: int
    body: str
    truncated: bool
    attachments: list[str] = Field(description="The names of its files.")


class SendIn(BaseModel):
    to: list[Address] = Field(min_length=1, max_length=100, description="Addresses such as ann@example.com.")
    cc: list[Address] = Field([], max_length=100, description="Addresses that get a copy.")
    subject: str = Field(max_length=2000, description="One line. For a reply, the thread's own subject.")
    body: str = Field(description="The message, as plain text.")
    thread_id: Optional[ThreadId] = Field(None, description="The thread that this replies to.")


class Sent(BaseModel):
    id: str
    thread_id: str


class LabelIn(BaseModel):
    thread_id: ThreadId = Field(description="The `id` from list_inbox.")
    label: LabelName = Field(description="The label's name. It is created if it does not exist.")


class Labelled(BaseModel):
    thread_id: str
    label_id: str


@skill(name="gmail", version="0.1.0")
class Gmail:
    # Reading a thread costs 40 of the 6,000 quota units that a user has each minute, and sending costs 100.
    gmail = HttpTransport(auth=OAuth2("gmail_oauth"), rate=Rate(140, per=60))

    @operation(id="list_inbox", description="List the threads in the inbox, newest first.")
    async def list_inbox(self, input: ListInboxIn) -> list[Thread]:
        wanted = {"q": input.query or None, "maxResults": input.max_results, "labelIds": "INBOX"}
        listed = (await self.gmail.get(f"{ME}/threads", params=wanted)).json().get("threads", [])
        turns = asyncio.Semaphore(FETCHED_AT_ONCE)

        async def summarize(thread_id: str) -> Optional[Thread]:
            async with turns:
                try:
                    messages = await self._messages(thread_id, headers=["Subject", "From"])
                except HttpError as error:
                    # It was deleted after it was listed.
                    if error.status == 404:
                        return None
                    raise
            latest = next((one for one in reversed(messages) if "INBOX" in one.get("labelIds", [])), messages[-1])
            return Thread(
                id=thread_id,
                subject=header(messages[0], "Subject"),
                sender=header(latest, "From"),
                snippet=html.unescape(latest.get("snippet", "")),
                received_at=latest["internalDate"],
            )

        return [thread for thread in await asyncio.gather(*(summarize(one["id"]) for one in listed)) if thread]

    @operation(id="read_thread", description="Read the messages of a thread, oldest first.")
    async def read_thread(self, input: ReadThreadIn) -> list[Mail]:
        return [_mail(message) for message in await self._messages(input.thread_id)]

    @operation(id="send", description="Send a message, or a reply in a thread.")
    async def send(self, input: SendIn) -> Sent:
        earlier = await self._messages(input.thread_id, headers=["Message-ID"]) if input.thread_id else []
        ids = [found for one in earlier for found in re.findall(r"<[!-;=?-~]{1,900}>", header(one, "Message-ID"))]
        message = {"raw": compose({"To": input.to, "Cc": input.cc}, input.subject, input.body, ids)}
        if input.thread_id:
            message["threadId"] = input.thread_id
        sent = (await self.gmail.post(f"{ME}/messages/send", json=message)).json()
        return Sent(id=sent["id"], thread_id=sent["threadId"])

    @operation(id="add_label", description="Put a label on a thread.")
    async def add_label(self, input: LabelIn) -> Labelled:
        label_id = await self._find_label(input.label) or await self._create_label(input.label)
        change = {"addLabelIds": [label_id]}
        await self.gmail.post(f"{ME}/threads/{input.thread_id}/modify", json=change, idempotent=True)
        return Labelled(thread_id=input.thread_id, label_id=label_id)

    async def _messages(self, thread_id: str, headers: Optional[list[str]] = None) -> list[Json]:
        """With `headers`, those and no bodies."""
        wanted = {"format": "metadata" if headers else "full", "metadataHeaders": headers}
        return list((await self.gmail.get(f"{ME}/threads/{thread_id}", params=wanted)).json()["messages"])

    async def _find_label(self, name: str) -> Optional[str]:
        labels = (await self.gmail.get(f"{ME}/labels")).json().get("labels", [])
        return next((label["id"] for label in labels if label["name"].lower() == name.lower()), None)

    async def _create_label(self, name: str) -> str:
        try:
            return str((await self.gmail.post(f"{ME}/labels", json={"name": name})).json()["id"])
        except HttpError as error:
            # Another call has just created it.
            if error.status == 409 and (label_id := await self._find_label(name)):
                return label_id
            raise


def _mail(message: Json) -> Mail:
    text = text_of(message)
    return Mail(
        id=message["id"],
        subject=header(message, "Subject"),
        sender=header(message, "From"),
        to=header(message, "To"),
        received_at=message["internalDate"],
        body=text[:MAX_BODY_CHARACTERS],
        truncated=len(text) > MAX_BODY_CHARACTERS,
        attachments=attachments_of(message),
    )
