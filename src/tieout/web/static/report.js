// Showing a load's report, or a dry run's: its counts, then the rows that need attention, then the others.
import { $, counted, make, number } from "./dom.js";

const LONGEST_TEXT = 400;
const clipped = (text) => (text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text);
const needsAttention = (row) => row.conflict || !["loaded", "duplicate"].includes(row.outcome);
const notHeld = (report) => report.missing + report.altered;

function counts(report) {
  const all = [
    [report.inserted, "new", "loaded"],
    [report.updated, "overwritten", "overwritten"],
    [report.unchanged, "unchanged", ""],
    [report.rejected, "rejected", "rejected"],
    [report.duplicate, "duplicate", "duplicate"],
  ];
  const lost = report.rows_in - report.loaded - report.rejected - report.duplicate;
  return lost > 0 ? [...all, [lost, "not loaded", "missing"]] : all;
}

// The counts in words, for a screen reader and the list of runs.
export function summary(report) {
  const parts = counts(report).filter(([count]) => count).map(([count, name]) => `${number(count)} ${name}`);
  return counted(report.rows_in, "row") + (parts.length ? `: ${parts.join(", ")}` : "");
}

export function showReport(report) {
  $("result").hidden = !report;
  for (const id of ["attention", "overwritten", "duplicates", "good"]) $(id).hidden = true;
  if (!report) return;
  const tile = ([count, name, tone]) => make("li", count ? tone : "", make("b", "", number(count)), " ", make("span", "", name));
  $("tiles").replaceChildren(...counts(report).map(tile));
  const loaded = `${number(report.loaded)} ${report.dry_run ? "to load" : "loaded"}`;
  const balances = report.rows_in === report.loaded + report.rejected + report.duplicate;
  $("sum").textContent =
    `${counted(report.rows_in, "row")} in the file ${balances ? "=" : "≠"} ${loaded}` +
    ` + ${number(report.rejected)} rejected + ${number(report.duplicate)} duplicate`;
  $("notes").replaceChildren(...[...report.notes, ...howRead(report)].map((note) => make("li", "", note)));
  if (report.rows) showRows(report);
}

// What the server chose for itself in reading the file. A choice that it could not make is a question instead.
function howRead({ assumptions = [] }) {
  const words = { dmy: "day first", mdy: "month first", ".": "point", ",": "comma" };
  const choice = ({ subject, column, choice }) => `${subject.replace("_", " ")}${column ? ` of ${column}` : ""} (${words[choice] ?? choice})`;
  const made = assumptions.filter((each) => each.choice !== "open");
  return made.length ? [`Worked out from the file: ${made.map(choice).join(", ")}.`] : [];
}

function showRows(report) {
  const rows = (which) => report.rows.filter(which).map((row) => fileRow(row, report));
  const attention = report.rejected + report.conflicts + notHeld(report);
  const verb = attention === 1 ? "needs" : "need";
  showList("attention", `${counted(attention, "row")} ${verb} attention`, attention, rows(needsAttention));

  const overwritten = `${counted(report.updated, "row")} of the table ${report.dry_run ? "will be " : ""}overwritten`;
  const emptied = report.nulled ? `, and ${counted(report.nulled, "value")} emptied` : "";
  showList("overwritten", overwritten + emptied, report.updated, report.overwritten.map(overwrittenRow));

  const repeats = report.duplicate - report.conflicts;
  const isRepeat = (row) => row.outcome === "duplicate" && !row.conflict;
  showList("duplicates", `${counted(repeats, "exact duplicate")}, left out`, repeats, rows(isRepeat));
  showList("good", `${counted(report.loaded, "good row")}, as read`, report.loaded, rows((row) => row.outcome === "loaded"));
}

function showList(id, title, total, items) {
  $(id).hidden = !total;
  $(`${id}-title`).textContent = title;
  Object.assign($(id).querySelector(".rows"), { hidden: !items.length }).replaceChildren(...items);
  $(id).querySelector(".more").textContent = items.length < total ? `${number(items.length)} of ${number(total)} are shown.` : "";
}

// A row as it was typed, with its reasons. A good row also shows the values that were read from it.
function fileRow(row, report) {
  const outcome = row.conflict && row.outcome === "duplicate" ? "conflict" : row.outcome;
  const good = outcome === "loaded";
  const pill = good ? [] : [make("span", "pill", outcome)];
  const item = make("li", outcome, make("p", "line", make("b", "", `Line ${row.line}`), ...pill, make("code", "", clipped(row.text))));
  if (good) {
    const cell = (column) => make("span", "", make("span", "soft", `${column} `), shown(row.values[column]));
    item.append(make("p", "line", ...report.columns.map(cell)));
  }
  if (row.reasons.length) item.append(make("ul", "reasons", ...row.reasons.map((reason) => make("li", "", reason))));
  return item;
}

function overwrittenRow({ line, key, changes }) {
  const spoken = (words) => make("span", "unseen", words);
  const arrow = () => make("span", { ariaHidden: "true" }, " → ");
  const change = (each) =>
    make("li", "", `${each.column}: `, spoken("from "), make("del", "", shown(each.old)), arrow(), spoken(" to "), make("ins", "", shown(each.new)));
  const title = make("p", "line", make("b", "", `Line ${line}`), make("code", "", clipped(key.join(", "))));
  return make("li", "overwritten", title, make("ul", "", ...changes.map(change)));
}

const shown = (value) => (value == null ? make("i", "", "empty") : make("code", "", clipped(value)));
