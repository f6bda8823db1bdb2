// Shortcuts, and a scroll to the evidence. Each only does what a link or a form on the page does.
const help = document.getElementById("shortcuts");
const enabled = document.getElementById("shortcuts-on");
enabled.checked = localStorage.getItem("shortcuts") !== "off";
enabled.addEventListener("change", () => localStorage.setItem("shortcuts", enabled.checked ? "on" : "off"));
for (const hint of document.querySelectorAll(".needs-script")) hint.hidden = false;

function move(places, step) {
  const at = places.indexOf(document.activeElement);
  const place = places[at < 0 ? 0 : (at + step + places.length) % places.length];
  place?.focus({ preventScroll: true });
  place?.scrollIntoView({ block: "center" });
}

// A shortcut never sends a form. It goes to the field or the button, and Enter sends it.
function press(target) {
  if (target.matches("summary")) {
    target.parentElement.open = true;
    const first = target.parentElement.querySelector("[data-first]") ?? target;
    first.focus();
    // Typing replaces a suggested number or name, and adds to the reviewer's own words.
    if (first.type === "number" || first.form?.querySelector("[name=action][value=assign]")) first.select?.();
    else first.setSelectionRange?.(first.value.length, first.value.length);
  } else if (target.matches("input:not([type=checkbox])")) target.select();
  else if (sends(target)) target.focus();
  else target.click();
}

const sends = (element) => element.type === "submit" && element.form?.method === "post";

// A key that is no shortcut means that the reviewer believes they are in a field. Their next letters are not commands.
const paused = document.getElementById("shortcuts-paused");
for (const name of ["pointerdown", "input"]) document.addEventListener(name, () => (paused.hidden = true));
function pause(event) {
  event.preventDefault();
  event.target.blur();
  paused.hidden = false;
}
// The space bar presses only a button that the reviewer went to with Tab.
let tabbedTo = null;
document.addEventListener("keyup", (event) => {
  if (event.key === "Tab") tabbedTo = event.target;
});

const marks = [...document.querySelectorAll("#studied .marked")];
for (const mark of marks) mark.tabIndex = -1;

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing) return;
  // A held Enter would go on to send the next page's form.
  if (key === "Enter" && event.repeat && !target.matches("textarea")) return event.preventDefault();
  if (key === "Escape" || key === "Tab") paused.hidden = true;
  const panel = target.closest("details.action");
  if (key === "Escape" && panel) {
    panel.open = false;
    return panel.querySelector("summary").focus();
  }
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.form) {
    event.preventDefault();
    return target.form.requestSubmit(sends(target) ? target : undefined);
  }
  const typing = target.matches("textarea, select, input:not([type=checkbox])");
  if (key === "Escape" && typing) return target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || key.length > 1) return;
  if (!paused.hidden) return event.preventDefault();
  if (sends(target) && (key !== " " || target !== tabbedTo) && (key === " " || panel)) return pause(event);
  if (key === " " || event.repeat || !enabled.checked) return;
  const rows = [...document.querySelectorAll("a.finding")];
  const keyed = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);
  if (key === "?") help.togglePopover();
  else if (help.matches(":popover-open")) return;
  else if (keyed) press(keyed);
  else if (rows.length && (key === "j" || key === "k")) move(rows, key === "j" ? 1 : -1);
  else if (key === "e") move(marks, 1);
  // At either end of a list there is nowhere to move to, which is no sign of typing.
  else if (!"jk[]".includes(key)) pause(event);
  event.preventDefault();
});

// Only the conversation's own pane moves, so that the criterion and the actions stay in view.
const pane = document.getElementById("studied");
const mark = marks[0];
if (mark && !location.hash) {
  pane.scrollTop += mark.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
}
