// Conversations: the list, and beside it the one that the address names.

import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { oneAtATime } from "../lib/live.js";
import { empty } from "../lib/parts.js";
import { split } from "../lib/split.js";
import { conversationDetail } from "./detail.js";
import { conversationList } from "./list.js";
import { openPerson } from "./person.js";

/** @type {(signal: AbortSignal) => View} */
export function conversationsView(signal) {
  const [nextSignal, list, detail] = [oneAtATime(signal), conversationList(signal), h("div.column.detail")];
  const element = split(list.element, detail);
  const unchosen = () => [
    empty(
      "Choose a conversation",
      "Its timeline shows why each turn said what it said, and where the time went.",
      h("button", { onclick: () => openPerson("", list.restart) }, "Export or delete a person's data…"),
    ),
  ];
  return {
    element,
    open([id]) {
      const signal = nextSignal();
      element.classList.toggle("chosen", Boolean(id));
      list.select(id ? path`#/conversations/${id}` : "");
      fill(detail, id ? conversationDetail(id, signal, list.restart) : unchosen());
    },
  };
}
