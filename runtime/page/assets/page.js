import { byId, dayOrClock, el, labelText, labelTone, verdict, visible } from "./dom.js";
import { Timeline } from "./timeline.js";

const pollMilliseconds = 1000;
const longestArguments = 20000;

// The key leaves the address bar, so that it is not shared with a link or a screenshot.
const given = new URLSearchParams(location.hash.slice(1)).get("key");
if (given) {
  sessionStorage.setItem("key", given);
  history.replaceState(null, "", "/");
}

let open = null; // { id, timeline, loading }

async function ask(request) {
  const response = await fetch("history", { method: "POST", headers: { Authorization: `Bearer ${sessionStorage.getItem("key")}` }, body: JSON.stringify(request) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function report(error) {
  byId("state").replaceChildren(el("span", "denied", error.message));
}

async function show(id) {
  const timeline = new Timeline((seq, label) => describe(id, seq, label).catch(report));
  const mine = (open = { id, timeline });
  byId("title").textContent = visible(id);
  byId("detail").replaceChildren();
  byId("timeline").scrollTop = 0;
  timeline.filter(byId("notable").checked);
  for (const button of byId("families").children) button.ariaCurrent = button.value === id;
  await catchUp(mine);
  if (open === mine && !timeline.chosen) timeline.goToLastDenial();
}

async function catchUp(family) {
  if (family.loading) return;
  family.loading = true;
  try {
    for (let more = true; more; ) {
      const page = await ask({ op: "events", trajectory: family.id, after: family.timeline.last, brief: true });
      if (open !== family) return;
      if (page.events.length) family.timeline.add(page.events);
      more = page.events.length > 0 && family.timeline.last < page.last;
    }
  } finally {
    family.loading = false;
  }
}

async function describe(id, seq, label) {
  const [event] = (await ask({ op: "events", trajectory: id, after: seq - 1, limit: 1, as_text: true })).events;
  if (open.id !== id || open.timeline.chosen?.event.seq !== seq) return;
  const section = (title, parts) => (parts?.length ? [el("h3", "", title), ...parts] : []);
  const source = (rule) => rule && el("pre", "", el("span", "faint", rule.position + "\n"), rule.source);
  const line = (text) => el("p", "", text);
  const [word, tone] = verdict(event);
  const args = event.summary;
  byId("detail").replaceChildren(
    el("h2", "", word && el("span", tone, word + " "), event.tool ?? event.event),
    el("p", "faint", [`entry ${seq}`, event.event, event.status, event.child, new Date(event.time).toLocaleString()].filter(Boolean).join(" · ")),
    ...section("Why", event.reasons?.map((r) => el("div", "", line(r.text), source(r.rule), r.cause && el("p", "faint", `Narrowed by ${r.cause}`)))),
    ...section("Rule", !event.reasons && event.rule ? [source(event.rule)] : []),
    ...section("Note", event.note ? [line(event.note)] : []),
    ...section("Remedies", event.offers?.map(line)),
    ...section("Rulings", event.rulings?.map((r) => line([r.authority, r.approve ? "approved" : "denied", r.whole && "as a whole", r.how, r.by, r.reason].filter(Boolean).join(" · ")))),
    ...section("Label", label ? [el("p", labelTone(label), labelText(label))] : []),
    ...section("Arguments", args ? [el("pre", "", args.length > longestArguments ? args.slice(0, longestArguments) + "\n… appa log --json has the rest" : args)] : []),
    ...section("Folder", event.cwd ? [line(event.cwd)] : []),
  );
}

let listed = "";

function list({ families, total }) {
  const signature = JSON.stringify(families);
  if (signature === listed) return;
  listed = signature;
  const buttons = families.map(({ trajectory, labels: [root, ...children], events, active, pruned }) => {
    const facts = [pruned ? "pruned" : `${events.toLocaleString()} events`, children.length && `${children.length} ${children.length > 1 ? "children" : "child"}`, dayOrClock(active)];
    const button = el("button", "family", el("b", "", trajectory), el("span", labelTone(root), labelText(root)), el("span", "faint", facts.filter(Boolean).join(" · ")));
    button.value = trajectory;
    button.ariaCurrent = trajectory === open?.id;
    button.onclick = () => show(trajectory).catch(report);
    return button;
  });
  byId("families").replaceChildren(...buttons, el("p", "faint", total > families.length && `${(total - families.length).toLocaleString()} older ones are not listed.`));
}

async function poll() {
  const started = performance.now();
  let live = true;
  try {
    const listing = await ask({ op: "list", limit: 100 });
    list(listing);
    live = listing.live;
    byId("state").textContent = live ? "live" : "no runtime; reload to look again";
    if (open) await catchUp(open);
    else if (listing.families.length) await show(listing.families[0].trajectory);
  } catch (error) {
    report(error);
  }
  // A large store is asked less often.
  if (live) setTimeout(poll, Math.max(pollMilliseconds, Math.min(3 * (performance.now() - started), 5000)));
}

byId("timeline").onscroll = window.onresize = () => open?.timeline.draw();
byId("timeline").onkeydown = (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1, j: 1, k: -1 }[event.key];
  if (by) {
    event.preventDefault();
    open?.timeline.move(by);
  }
};
byId("overview").onclick = (event) => {
  const box = event.currentTarget.getBoundingClientRect();
  open?.timeline.goToShare((event.clientX - box.left) / box.width);
};
byId("notable").onchange = (event) => open?.timeline.filter(event.target.checked);
byId("find").oninput = (event) => event.target.setCustomValidity("");
byId("find").onsubmit = async (event) => {
  event.preventDefault();
  const input = event.target.elements.id;
  try {
    const [found] = (await ask({ op: "list", trajectory: input.value.trim(), limit: 1 })).families;
    if (found) await show(found.trajectory);
  } catch (error) {
    // Beside the field, since the next poll overwrites the state.
    input.setCustomValidity(visible(error.message.trim()));
    input.reportValidity();
  }
};
poll();
