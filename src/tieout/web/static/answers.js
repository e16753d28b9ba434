// The form in which the user answers the server's questions, and gives reading options and control totals.
import { $, make } from "./dom.js";

// Each control is named after the answer that it gives. One about a column is "date_order:COLUMN".
const controlName = (subject, column) => (column == null ? subject : `${subject}:${column}`);
const givenIn = (answers, subject, column) => String((column == null ? answers[subject] : answers[subject]?.[column]) ?? "");

export function showAnswers(upload, table) {
  const { answers, questions } = upload;
  const asked = questions.filter((question) => question.prominent);
  $("questions").replaceChildren(...asked.map((question) => fieldset(question, answers)));
  const others = questions.filter((question) => !question.prominent);
  $("reading-fields").replaceChildren(...others.map((question) => dropdown(question, answers)));
  $("reading").hidden = !others.length;
  $("reading").open = others.some(({ subject, column }) => givenIn(answers, subject, column));
  $("total-fields").replaceChildren(
    textField("Number of rows", "expect_rows", null, answers, { pattern: "[0-9]{1,15}|[0-9]{1,3}([,. ][0-9]{3}){1,4}", title: "A whole number, as in 1250 or 1,250" }),
    ...table.summable.map((column) =>
      textField(`Sum of ${column}`, "expect_total", column, answers, {
        pattern: "-?[0-9]+([.][0-9]+)?",
        title: "With a point before the decimals and no other marks, as in 1234.56",
        placeholder: "as in 1234.56",
      }),
    ),
  );
  $("totals").open = answers.expect_rows != null || Object.keys(answers.expect_total).length > 0;
}

function fieldset({ subject, column, text, help, choices }, answers) {
  const given = givenIn(answers, subject, column);
  const radio = ({ value, label }) =>
    make("label", "", make("input", { type: "radio", name: controlName(subject, column), value, checked: value === given }), label);
  const helping = help ? [make("p", "soft", help)] : [];
  return make("fieldset", given ? "panel" : "panel review", make("legend", "", text), ...helping, ...choices.map(radio));
}

function dropdown({ subject, column, text, choices }, answers) {
  const options = [{ value: "", label: "Let tieout tell" }, ...choices].map(({ value, label }) => make("option", { value }, label));
  const select = make("select", { name: controlName(subject, column) }, ...options);
  select.value = givenIn(answers, subject, column);
  return make("label", "", text, select);
}

function textField(label, subject, column, answers, properties) {
  const value = givenIn(answers, subject, column);
  return make("label", "", label, make("input", { name: controlName(subject, column), value, autocomplete: "off", ...properties }));
}

// What was answered about one sheet does not hold for another, so `earlier` answers go when the sheet changes.
export function readAnswers(earlier) {
  const answers = {};
  for (const [name, value] of new FormData($("answers"))) {
    if (value === "") continue;
    const [, subject, column] = name.match(/^([^:]+)(?::(.*))?$/s);
    answers[subject] = column === undefined ? value : { ...answers[subject], [column]: value };
  }
  if (earlier.sheet != null && answers.sheet !== earlier.sheet) {
    for (const subject of ["date_order", "decimal_mark"]) delete answers[subject];
    if (answers.header_row === String(earlier.header_row)) delete answers.header_row;
  }
  if (answers.expect_rows) answers.expect_rows = answers.expect_rows.replace(/\D/g, "");
  return answers;
}
