// Text only ever enters the page as text nodes, with the characters that could hide or reorder it spelled out.
const invisible = /(?!\n)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export function visible(text) {
  return String(text).replace(invisible, (c) => c.split("").map((unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0")).join(""));
}

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((c) => c || c === 0).map((c) => (c instanceof Node ? c : visible(c))));
  return node;
}

export function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

export const byId = (id) => document.getElementById(id);

export const labelText = (label) => `${label.trust} · ${label.audience}`;

export const labelTone = (label) => (label.lowered ? "lowered" : "trusted");

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const dayOrClock = (time) => (new Date(time).toDateString() === new Date().toDateString() ? clock(time) : new Date(time).toLocaleDateString());

const verdicts = {
  allow_call: ["allowed", "allowed"],
  deny_call: ["blocked", "denied"],
  refuse: ["refused", "denied"],
  block: ["withheld", "denied"],
  denied: ["denied", "denied"],
  authorized: ["authorized", "remedy"],
  delivered: ["delivered", "remedy"],
  blocked: ["blocked", "denied"],
  stale: ["stale", "remedy"],
  no_answer: ["no answer", "remedy"],
  error: ["error", "denied"],
  deliver_value: ["replaced", "remedy"],
  replace_output: ["held", "remedy"],
  child_return: ["cleaned", "remedy"],
};

// verdict returns an event's decision as a word and a tone.
export function verdict(event) {
  if (event.decision === "deny_call" && event.reasons?.every((r) => r.kind === "narrowing" || r.kind === "return") && event.offers) {
    return ["stopped", "remedy"];
  }
  return verdicts[event.decision] ?? ["", "faint"];
}
