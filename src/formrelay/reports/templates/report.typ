// Lays out the report. It comes as JSON, and a string placed in a document is never read as markup.
#let report = json(bytes(sys.inputs.report))
#let (accent, quiet, rule, tint) = ("#0f766e", "#5a6868", "#dde4e4", "#f4f7f7").map(rgb)
#let hairline = 0.5pt + rule
#let columns-per-table = 5

#let right-to-left = regex("^\\P{L}*[\\p{Arabic}\\p{Hebrew}\\p{Syriac}\\p{Thaana}\\p{Nko}\\p{Adlam}]")
#let direction(words) = if words.contains(right-to-left) { rtl } else { ltr }

// Each line runs in the direction of its first letter.
#let said(words, ..style) = for line in words.split("\n") {
  set text(dir: direction(line), ..style)
  block(width: 100%, spacing: 0.65em, if line == "" { hide[.] } else { line })
}

#set document(title: report.document_title, date: datetime(..report.date))
#set text(
  font: ("Noto Sans", "Noto Sans Arabic", "Noto Sans Devanagari", "Noto Sans Ethiopic", "Noto Sans CJK SC"),
  size: 10pt,
  fill: rgb("#172121"),
)
#set page(paper: "a4", margin: (x: 20mm, top: 20mm, bottom: 24mm), footer: context {
  set text(size: 8pt, fill: quiet)
  report.footer
  h(1fr)
  counter(page).display("1 / 1", both: true)
})
#set list(marker: text(fill: accent)[•], spacing: 0.75em)
#set enum(numbering: number => text(fill: accent)[#number.], spacing: 0.75em)
// A long address or code would run off the page. Boxes let it break, and add nothing to what is copied from it.
// A box has no direction, so the marks around them keep them from running backwards in a right-to-left line.
#let breakable(run) = {
  let boxes = run.text.clusters().chunks(4).map(part => box(text(dir: ltr, part.join())))
  "\u{202A}" + boxes.join() + "\u{202C}"
}
// Letters that join, as Arabic and Devanagari do, cannot be cut apart.
#let unjoined = "[\\p{Latin}\\p{Cyrillic}\\p{Greek}\\p{Armenian}\\p{Georgian}\\p{Ethiopic}]"
#let run-of(least) = regex("[!-~\u{300}-\u{36F}[\\p{L}&&" + unjoined + "]]{" + str(least) + ",}")
#show run-of(40): breakable

#let attachment(file) = block(breakable: false, spacing: 1.3em, {
  let photo = if file.photo { report.photos.at(file.file_id, default: none) }
  if photo != none {
    block(radius: 3pt, clip: true, below: 0.7em, image(photo.path, width: photo.width * 1mm))
  }
  said(file.name)
  let unreadable = if file.photo and photo == none { ", a picture that could not be shown" }
  said(file.note + unreadable, size: 8.5pt, fill: quiet)
})

// A wide matrix continues in further tables, each with the rows' names.
#let tables(matrix) = for chunk in range(matrix.columns.len()).chunks(columns-per-table) {
  set text(size: 9pt)
  show run-of(16): breakable
  block(spacing: 0.9em, table(
    columns: (1.3fr,) + (1fr,) * chunk.len(),
    inset: 7pt,
    stroke: (_, row) => if row > 0 { (top: hairline) },
    fill: (_, row) => if row == 0 { tint },
    table.header([], ..chunk.map(index => said(matrix.columns.at(index), fill: quiet))),
    ..for row in matrix.rows {
      let cells = chunk.map(index => row.at(index + 1))
      (said(row.first(), fill: quiet), ..cells.map(cell => if cell == "" { text(fill: quiet)[–] } else { said(cell) }))
    },
  ))
}

#let answer(item) = if item.kind == "unanswered" {
  text(fill: quiet)[No answer]
} else if item.kind in ("list", "ranking") {
  set text(dir: direction(item.texts.first()))
  (if item.kind == "list" { list } else { enum })(..item.texts.map(said))
} else if item.kind == "files" {
  item.files.map(attachment).join()
} else {
  item.texts.map(said).join()
  if item.pairs.len() > 0 {
    show run-of(24): breakable
    let cells = item.pairs.map(pair => (said(pair.name, fill: quiet), said(pair.value)))
    block(above: 0.9em, grid(columns: (1fr, 1fr), column-gutter: 10pt, row-gutter: 0.8em, ..cells.flatten()))
  }
}

#let questions(items) = for (index, item) in items.enumerate() {
  let question = said(item.question, fill: quiet)
  if index > 0 { block(spacing: 9pt, sticky: true, line(length: 100%, stroke: hairline)) }
  if item.kind == "table" {
    block(sticky: true, spacing: 9pt, question)
    tables(item.table)
  } else if item.kind == "group" {
    block(sticky: true, spacing: 9pt, said(item.question, size: 11pt, weight: "bold"))
    let inner = questions(item.entries.first())
    block(width: 100%, spacing: 9pt, inset: (left: 10pt, y: 4pt), stroke: (left: 1.5pt + accent), inner)
  } else if item.kind == "repeat" {
    block(sticky: true, spacing: 9pt, question)
    for (number, entry) in item.entries.enumerate(start: 1) {
      block(width: 100%, spacing: 9pt, inset: (left: 10pt, y: 4pt), stroke: (left: 1.5pt + rule), {
        block(sticky: true, text(size: 8.5pt, weight: "bold", fill: accent)[#number of #item.entries.len()])
        questions(entry)
      })
    }
  } else {
    // A question stays on the page of its photo, and a short answer is not split.
    let short = item.files.len() <= 2 and item.texts.len() + item.pairs.len() <= 6 and item.question.len() < 500
    let whole = short and (item.texts + item.pairs.map(pair => pair.name + pair.value)).all(words => {
      words.len() < 200 and words.split("\n").len() < 4
    })
    block(spacing: 9pt, breakable: not whole, grid(columns: (2fr, 3fr), column-gutter: 18pt, question, answer(item)))
  }
}

#text(size: 9pt, weight: "bold", fill: accent)[Report by respondent]
#block(above: 10pt, below: 11pt, said(report.title, size: 20pt, weight: "bold"))
#if report.label != "" { said(report.label, size: 12pt, fill: quiet) }

#block(width: 100%, spacing: 16pt, inset: 12pt, radius: 4pt, fill: tint, grid(
  columns: (1fr, 1.3fr, 1fr),
  gutter: 12pt,
  ..report.facts.map(fact => said(fact.name, size: 8pt, fill: quiet) + said(fact.value)),
))

#if report.notice != "" {
  block(width: 100%, spacing: 16pt, inset: 12pt, radius: 4pt, fill: rgb("#fdf6e7"), text(size: 8.5pt, report.notice))
}

#questions(report.blocks)
