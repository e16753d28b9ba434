// Whatever comes from a file or the database goes into the page as text, never as markup.
const $ = (id) => document.getElementById(id);
const number = (count) => count?.toLocaleString("en-US") ?? "";
const state = { token: "", limit: Infinity, file: null, rejects: null, busy: false };

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

async function call(path, options = {}) {
  const headers = state.token ? { Authorization: `Bearer ${state.token}` } : {};
  const response = await fetch(path.replace(/^\//, ""), { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached, or the file has changed since it was chosen.");
  });
  if (response.status === 401) $("login").hidden = false;
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { needsToken: response.status === 401 && !state.token });
}

// One thing at a time, with its error shown.
async function act(doing, work) {
  if (state.busy) return;
  const setBusy = (busy) => {
    state.busy = busy;
    $("status").textContent = busy ? doing : "";
    document.querySelector("main").ariaBusy = busy;
  };
  $("error").hidden = true;
  setBusy(true);
  try {
    await work();
  } catch (error) {
    Object.assign($("error"), { textContent: error.message, hidden: Boolean(error.needsToken) });
  } finally {
    setBusy(false);
  }
}

async function refresh() {
  const table = await (await call("/api/table")).json();
  const runs = await (await call("/api/runs")).json();
  state.limit = table.max_upload_mb;
  $("target").textContent = table.target;
  $("table-rows").textContent = number(table.rows);
  $("limit").textContent = number(table.max_upload_mb);
  $("runs").replaceChildren(...runs.map(runRow));
  $("login").hidden = true;
  $("drop").hidden = false;
  $("sample").hidden = !table.demo;
  $("history").hidden = !runs.length;
}

function runRow(run) {
  const counts = ["rows_in", "loaded", "rejected", "duplicate", "inserted", "updated", "table_rows"];
  return make(
    "tr",
    "",
    make("td", "", new Date(run.started_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" })),
    make("td", "wraps", run.file),
    make("td", "", make("span", `pill ${run.verdict ?? ""}`, run.verdict ?? "unfinished")),
    ...counts.map((name) => make("td", "number", number(run[name]))),
  );
}

async function load(file) {
  state.file = file;
  try {
    if (file.size > state.limit * 2 ** 20) throw new Error(`${file.name} is over the limit of ${state.limit} MB.`);
    const body = new FormData();
    body.append("file", file);
    show(await (await call("/api/loads", { method: "POST", body })).json());
  } catch (error) {
    $("result").hidden = true; // it is another file's
    throw error;
  }
  await refresh();
}

function show(result) {
  state.rejects = result.rejects_url;
  Object.assign($("verdict"), { textContent: result.verdict, className: `pill ${result.verdict}` });
  Object.assign($("equals"), { textContent: result.balanced ? "=" : "≠", className: result.balanced ? "" : "block" });
  $("name").textContent = result.file;
  $("meaning").textContent = result.meaning;
  for (const name of ["rows_in", "loaded", "rejected", "duplicate"]) $(name).textContent = number(result[name]);
  const written = ["inserted", "updated", "unchanged"].map((name) => `${number(result[name])} ${name}`).join(", ");
  const lost = ["missing", "altered"].filter((name) => result[name]).map((name) => `, ${number(result[name])} ${name}`);
  $("written").textContent = `${written}. Read back: ${number(result.loaded)} as written${lost.join("")}.`;
  const notes = [...result.notes];
  if (result.rows.length < result.rows_in) notes.push("The first rows of each outcome are shown.");
  $("notes").replaceChildren(...notes.map((note) => make("li", "", note)));
  const names = ["Line", "Outcome", ...result.columns];
  $("rows").replaceChildren(
    make("thead", "", make("tr", "", ...names.map((name) => make("th", "", name)))),
    ...result.rows.map((row) => fileRow(row, result.columns)),
  );
  $("rows").parentElement.hidden = !result.rows.length;
  $("rejects").hidden = !result.rejects_url;
  $("result").hidden = false;
}

// A rejected row is shown as it was typed. Any other is shown as it was read, and as typed too where that differs.
function fileRow(row, columns) {
  const wide = (colSpan, className, child) => Object.assign(make("td", className, child), { colSpan });
  const values = columns.map((name) => row.values[name] ?? "");
  const rejected = row.outcome === "rejected";
  const cells = rejected ? [wide(columns.length, "data", row.text)] : values.map((value) => make("td", "data", value));
  const outcome = row.conflict ? "conflict" : row.outcome;
  const pill = make("span", "pill", outcome);
  const body = make("tbody", outcome, make("tr", "", make("td", "soft", `${row.line}`), make("td", "", pill), ...cells));
  body.title = row.text;
  const remarks = row.reasons.map((reason) => make("li", "", reason));
  if (!rejected && !values.every((value) => row.text.includes(value))) {
    remarks.push(make("li", "soft", "typed as ", make("code", "", row.text)));
  }
  if (remarks.length) {
    body.append(make("tr", "", make("td", ""), wide(columns.length + 1, "wraps", make("ul", "reasons", ...remarks))));
  }
  return body;
}

async function download() {
  const href = URL.createObjectURL(await (await call(state.rejects)).blob());
  Object.assign(make("a", ""), { href, download: "rejects.csv" }).click();
  URL.revokeObjectURL(href);
}

const loading = (file) => file && act(`Loading ${file.name}…`, () => load(file));

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  loading($("file").files[0]);
  $("file").value = ""; // so that the same file can be chosen again
};
$("again").onclick = () => loading(state.file);
$("rejects").onclick = () => act("Fetching the rejects…", download);
$("sample").onclick = () =>
  act("Loading the sample…", async () => load(new File([await (await call("/api/sample")).blob()], "payments.csv")));
$("login").onsubmit = (event) => {
  event.preventDefault();
  state.token = $("token").value.trim();
  act("", refresh);
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", type === "dragover");
    if (type !== "drop") return;
    const { files } = event.dataTransfer;
    if (files.length > 1) act("", () => Promise.reject(new Error("Drop one file at a time.")));
    else loading(files[0]);
  });
}
act("", refresh);
