// The page's steps: choose a file, see its dry run, load it.
// The address says what is shown, so a reload finds it again: #upload=ID, #load=ID while it is written, then #run=RUN.
import { readAnswers, showAnswers } from "./answers.js";
import { $, counted, make, number, say, sentence } from "./dom.js";
import { showReport, summary } from "./report.js";
import { hasToken, isDisconnected, request, setToken } from "./requests.js";

const POLL_MS = 250;
const RETRY_MS = 1500;
const UNFINISHED = "Some rows may be written already. Uploading the same file again finishes the load, and writes no row twice.";

let table = null; // what the server says of the target
let shown = null; // the upload on the page
let busy = null; // what the page is doing with a file, in words, until its outcome is shown
let steps = Promise.resolve();

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const announce = (text) => ($("status").textContent = text);
const setAddress = (hash) => history.replaceState(null, "", hash || location.pathname);

// Runs one step after another, and shows its error.
function act(work) {
  steps = steps.then(async () => {
    say("error", "");
    try {
      await work();
    } catch (error) {
      if (error.status === 401) $("login").hidden = false;
      if (error.status !== 401 || hasToken()) say("error", sentence(error.message));
      busy = null;
      announce(""); // the error is an alert of its own, and the work that was announced is over
      $("working").hidden = $("connecting").hidden = true;
    }
  });
}

// Starts work on a file, unless the page is already at such work: a second click does nothing.
function begin(doing, work) {
  if (busy) return;
  busy = doing;
  say("notice", "");
  act(work);
}

function showProgress(doing, stage, fraction) {
  if ($("working").hidden || $("doing").textContent !== doing) announce(doing);
  $("upload").hidden = $("connecting").hidden = true;
  $("working").hidden = false;
  $("doing").textContent = doing;
  $("stage").textContent = fraction == null ? stage : `${stage}: ${Math.floor(fraction * 100)}%`;
  if (fraction == null) $("progress").removeAttribute("value");
  else $("progress").value = fraction;
}

async function showTable() {
  table = await request("GET", "/api/table");
  $("target").textContent = table.name;
  $("table-rows").textContent = number(table.rows);
  $("table-noun").textContent = table.rows === 1 ? "row" : "rows";
  $("limit").textContent = number(table.max_upload_mb);
  const column = ({ header, holds }) => make("li", "", make("b", "", header), " ", make("span", "soft", holds));
  $("columns").replaceChildren(...table.columns.map(column));
  $("login").hidden = $("connecting").hidden = true;
  $("drop").hidden = false;
  $("sample").hidden = !table.demo;
  const runs = await request("GET", "/api/runs");
  $("runs").replaceChildren(...runs.map(runItem));
  $("history").hidden = !runs.length;
}

function runItem(run) {
  const started = new Date(run.started_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return make(
    "li",
    "",
    make("span", `pill ${run.verdict ?? ""}`, run.verdict ?? "unfinished"),
    make("a", { href: `#run=${encodeURIComponent(run.run)}` }, run.file),
    make("span", "", run.verdict ? summary(run) : ""),
    make("time", "soft", started),
  );
}

function choose(files) {
  const names = files.map((file) => file.name).join(", ");
  if (!files.length) return;
  if (busy) return say("notice", `Not taken: ${names}. It came while the page was ${busy}. Choose it again once that is done.`);
  if (files.length > 1) return say("notice", `Not taken: ${names}. Choose one file at a time.`);
  begin(`checking ${names}`, () => send(files[0]));
}

async function send(file) {
  if (!table) await showTable(); // the page's first attempt, which this step has waited for, failed
  if (shown?.state === "checked") {
    say("notice", `The earlier file, ${shown.file}, was not loaded.`);
    request("DELETE", `/api/uploads/${shown.id}`).catch(() => {}); // else it expires
  }
  clear();
  if (file.size > table.max_upload_mb * 2 ** 20) throw new Error(`${file.name} is over the limit of ${table.max_upload_mb} MB.`);
  const body = new FormData();
  body.append("file", file);
  const onProgress = (fraction) => showProgress(`Uploading ${file.name}`, "Sent", fraction);
  onProgress(0);
  const upload = await request("POST", "/api/uploads", { body, onProgress }).catch((error) => {
    if (error.status !== 0) throw error;
    throw new Error(`${file.name} did not arrive: the connection was lost, or the file has changed. Nothing was written. Choose it again.`);
  });
  history.pushState(null, "", `#upload=${upload.id}`);
  await follow(upload.id, false, upload);
}

function clear() {
  shown = null;
  $("upload").hidden = true;
  setAddress("");
}

// Asks after an upload until the server is done with it, through any lost connection, and then shows it.
async function follow(id, writing, upload = null) {
  while (!upload || ["checking", "loading"].includes(upload.state)) {
    if (upload) {
      writing ||= upload.state === "loading";
      const doing = `${upload.state === "loading" ? "Loading" : "Checking"} ${upload.file}`;
      showProgress(doing, upload.stage, upload.fraction);
      await pause(POLL_MS);
    }
    try {
      upload = await request("GET", `/api/uploads/${encodeURIComponent(id)}`);
      say("error", "");
    } catch (error) {
      const outcome = writing ? UNFINISHED : "Nothing was written.";
      if (error.status === 404) {
        clear();
        await showTable().catch(() => {});
        throw new Error(`The server no longer has this upload. ${writing ? UNFINISHED : "Look for it under “Recent runs”, or choose the file again."}`);
      }
      if (!isDisconnected(error)) throw error;
      say("error", `The connection was lost. ${outcome} The page keeps trying to reach the server.`);
      upload = null;
      await pause(RETRY_MS);
    }
  }
  if (!table) await showTable();
  show(upload);
  busy = null;
  if (writing) await showTable();
}

function show(upload) {
  shown = upload;
  const { state, report, problem } = upload;
  const waiting = state === "checked" || state === "failed";
  const run = upload.run ?? report?.run;
  setAddress(run ? `#run=${encodeURIComponent(run)}` : `#${state === "failed" ? "load" : "upload"}=${upload.id}`);
  const [label, tone, meaning] = headline(upload);
  Object.assign($("verdict"), { textContent: label, className: `pill ${tone}` });
  $("name").textContent = upload.file;
  $("meaning").textContent = meaning;
  const undone = report?.stopped && `${sentence(`Why it stopped: ${report.stopped}`)} That was undone. Tell whoever looks after the table.`;
  const problems = [problem && sentence(problem), undone, state === "failed" && UNFINISHED, upload.notice].filter(Boolean);
  Object.assign($("problem"), { hidden: !problems.length }).replaceChildren(...problems.map((text) => make("p", "", text)));
  $("answers").hidden = !waiting;
  if (waiting) showAnswers(upload, table);
  showReport(report);
  $("actions").hidden = !waiting;
  showActions(false);
  $("rejects").hidden = $("fixing").hidden = !upload.rejects_url;
  $("all-attention").hidden = !upload.attention_url;
  $("expected").open = Boolean(upload.lacks_columns);
  $("working").hidden = true;
  $("upload").hidden = false;
  $("name").focus();
  const asked = waiting ? openQuestions(upload).map((question) => question.text) : [];
  announce([`${upload.file}: ${label}.`, meaning, report && `${summary(report)}.`, ...problems, ...asked].filter(Boolean).join(" "));
}

const openQuestions = (upload) => upload.questions.filter((question) => question.open);

// The label beside the file's name, its colour, and a sentence.
function headline(upload) {
  const { state, report } = upload;
  if (state === "loaded") return [report.verdict, report.verdict, `${report.verdict === "block" ? "" : "The load is done. "}${report.meaning}`];
  if (state === "unfinished") return ["unfinished", "review", "This load has not finished."];
  if (state === "failed") return ["stopped", "block", "The load did not finish."];
  if (openQuestions(upload).length) return ["question", "review", "Nothing is written yet. Answer below, then press “Check again”."];
  if (!report) return ["not loaded", "block", "Nothing was written."];
  return ["preview", "", "Nothing is written yet. This is what “Load it” would do."];
}

// "Load it" is offered only while the form holds the answers that were previewed.
function showActions(edited) {
  const { report, can_load: canLoad } = shown;
  $("load").hidden = !canLoad;
  $("load").disabled = edited;
  $("load").classList.toggle("primary", !openQuestions(shown).length);
  $("check").hidden = canLoad && !edited && !openQuestions(shown).length;
  const effect = canLoad ? `Adds ${counted(report.inserted, "row")} and overwrites ${number(report.updated)}.` : report ? "This file cannot be loaded as it is." : "";
  $("effect").textContent = edited && canLoad ? "Press “Check again” to see what your answers change." : effect;
}

// Asks the server to check or load the upload that is shown.
async function start(step, body) {
  const { id, file } = shown;
  const writing = step === "load";
  if (writing) setAddress(`#load=${id}`);
  showProgress(`${writing ? "Loading" : "Checking"} ${file}`, "Starting", null);
  let upload = null;
  try {
    upload = await request("POST", `/api/uploads/${id}/${step}`, { body });
  } catch (error) {
    // Without an answer the request may still have arrived, so the server is asked what became of it.
    if (isDisconnected(error)) say("notice", "The connection was interrupted.");
    else if (error.status !== 404) say("notice", sentence(error.message));
    else return follow(id, false);
  }
  await follow(id, writing, upload);
}

// Shows what the address names.
async function openAddress() {
  const named = new URLSearchParams(location.hash.slice(1));
  const id = named.get("load") ?? named.get("upload");
  if (id) {
    busy = "working on an earlier file";
    return follow(id, named.has("load")); // first, as the table may be busy with this very load
  }
  $("upload").hidden = true;
  shown = null;
  await showTable();
  if (!named.has("run")) return;
  const { upload, run } = await request("GET", `/api/runs/${encodeURIComponent(named.get("run"))}`);
  if (upload) return show(upload);
  const meaning = "The server no longer keeps its rows; these counts are from the database's own record.";
  const report = run.verdict && { ...run, meaning, notes: [] };
  show({ file: run.file, state: report ? "loaded" : "unfinished", report, notice: report ? null : UNFINISHED, run: run.run, questions: [] });
}

async function download(url, kind) {
  const blob = await request("GET", url, { responseType: "blob" }).catch((error) => {
    throw error.status === 404 ? new Error("The server no longer keeps these rows. Choose the file again to see them.") : error;
  });
  const href = URL.createObjectURL(blob);
  make("a", { href, download: `${shown.file.replace(/\.[^.]*$/, "")}-${kind}.csv` }).click();
  URL.revokeObjectURL(href);
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  choose([...$("file").files]);
  $("file").value = ""; // so that the same file can be chosen again
};
$("sample").onclick = () =>
  begin("checking the sample", async () => send(new File([await request("GET", "/api/sample", { responseType: "blob" })], "payments.csv")));
$("answers").oninput = () => showActions(true);
$("answers").onsubmit = (event) => {
  event.preventDefault();
  begin(`checking ${shown.file}`, () => start("check", readAnswers(shown.answers)));
};
$("load").onclick = (event) => {
  // The second click of a double click must not approve a new preview that has come in between.
  if (event.detail < 2) begin(`loading ${shown.file}`, () => start("load", { check: shown.check }));
};
$("discard").onclick = () =>
  act(async () => {
    if (!shown) return;
    const { id, file } = shown;
    await request("DELETE", `/api/uploads/${id}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    clear();
    announce(`${file} was discarded.`);
    $("choose").focus();
  });
$("rejects").onclick = () => act(() => download(shown.rejects_url, "rejects"));
$("all-attention").onclick = () => act(() => download(shown.attention_url, "attention"));
$("login").onsubmit = (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  act(openAddress);
};
window.onhashchange = (event) => {
  say("notice", busy ? `The page is ${busy}. Open that link once it is done.` : "");
  if (busy) setAddress(new URL(event.oldURL).hash);
  else act(openAddress);
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") choose([...event.dataTransfer.files]);
  });
}
act(openAddress);
