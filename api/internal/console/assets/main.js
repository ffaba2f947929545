// Joins the console's panels.

import { byId } from "./dom.js";
import { EventsPanel } from "./events-panel.js";
import { watchQueues } from "./queues-panel.js";
import { SnippetPanel } from "./snippet-panel.js";
import { sourceOf } from "./sources.js";
import { watchStatus } from "./status-panel.js";
import { SubscriptionForm } from "./subscription-form.js";
import { TokenPrompt } from "./token-prompt.js";

const source = sourceOf(document.body.dataset.source ?? "");
const snippets = new SnippetPanel(source.isPrivate);
const access = new TokenPrompt(byId("token-prompt"), byId("subscription"));
const events = new EventsPanel(access, source.included);
const form = new SubscriptionForm(source, {
  onChange: (request) => snippets.show(request),
  onSubmit: (request) => events.subscribe(request),
});

watchStatus(access, (status, trouble) => {
  snippets.includeToken(access.isNeeded);
  form.noteStatus(status);
  events.noteStatus(status, trouble);
});
watchQueues(new TokenPrompt(byId("queue-token-prompt"), byId("queues-panel")));
