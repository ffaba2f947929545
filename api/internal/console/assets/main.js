// Joins the console's panels.

import { byId } from "./dom.js";
import { EventsPanel } from "./events-panel.js";
import { watchQueues } from "./queues-panel.js";
import { SnippetPanel } from "./snippet-panel.js";
import { formOf } from "./sources.js";
import { watchStatus } from "./status-panel.js";
import { SubscriptionForm } from "./subscription-form.js";
import { TokenPrompt } from "./token-prompt.js";

const snippets = new SnippetPanel();
const access = new TokenPrompt(byId("token-prompt"), () => snippets.includeToken());
const events = new EventsPanel(access);
const form = new SubscriptionForm(formOf(document.body.dataset.source), {
  onChange: (request) => snippets.show(request),
  onSubmit: (request) => events.subscribe(request),
});

watchStatus(access, (status) => form.suggest("generation", status.generation));
watchQueues(new TokenPrompt(byId("queue-token-prompt")));
