//! The community as JSON Lines or CSV, a page at a time.
//!
//! Only what these queries name can leave: no conversation, memory, wish, message or channel address.

use anyhow::Result;
use futures_util::Stream;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::clock;
use crate::store::{Db, Json, Store};

const PAGE_ROWS: usize = 1000;
/// Without it, Excel reads the file in the machine's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum What {
    Members,
    Introductions,
    Reports,
    Agents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Csv,
}

#[derive(Deserialize, Serialize)]
pub struct Page {
    pub text: String,
    pub rows: usize,
    /// What the next page comes after, unless this is the last.
    pub next: Option<i64>,
}

struct Table {
    /// What a JSON line gives as its `type`.
    kind: &'static str,
    /// Each one's name and SQL. The first is the id that pages go by, and a name in `_at` is a time.
    columns: &'static [(&'static str, &'static str)],
    from: &'static str,
}

impl What {
    fn table(self) -> Table {
        match self {
            Self::Members => Table {
                kind: "member",
                columns: &[
                    ("id", "members.id"),
                    ("handle", "handle"),
                    ("name", "name"),
                    ("standing", "standing"),
                    ("organiser", "json(iif(is_organiser, 'true', 'false'))"),
                    ("joined_at", "joined_at"),
                    ("summary", "summary"),
                    ("interests", "json(interests)"),
                    ("looking_for", "looking_for"),
                    ("published_at", "published_at"),
                ],
                from: "members JOIN identities USING (id) LEFT JOIN cards ON member_id = members.id",
            },
            // The pair goes by id, which does not tell who asked for whom.
            Self::Introductions => Table {
                kind: "introduction",
                columns: &[
                    ("id", "introductions.id"),
                    ("member", "(SELECT handle FROM identities WHERE id = member_id)"),
                    ("other", "(SELECT handle FROM identities WHERE id = other_id)"),
                    ("origin", "origin"),
                    ("round", "round_id"),
                    ("stage", "stage"),
                    (
                        "met",
                        "json((SELECT CASE max(has_met) WHEN 1 THEN 'true' WHEN 0 THEN 'false' END
                               FROM sides WHERE introduction_id = introductions.id))",
                    ),
                    ("created_at", "created_at"),
                ],
                // Who asked for whom and was not taken up stays between them and the Connector.
                from: "introductions CROSS JOIN sides ON introduction_id = id AND member_id < other_id AND stage IN ('made', 'followed_up')",
            },
            Self::Reports => Table {
                kind: "report",
                columns: &[
                    ("id", "reports.id"),
                    ("by", "(SELECT handle FROM identities WHERE id = member_id)"),
                    ("about", "(SELECT handle FROM identities WHERE id = reported_id)"),
                    ("reason", "reason"),
                    ("outcome", "outcome"),
                    ("created_at", "created_at"),
                ],
                from: "reports",
            },
            Self::Agents => Table {
                kind: "agent",
                columns: &[
                    ("id", "endpoints.id"),
                    ("name", "name"),
                    ("address", "'agent:' || handle"),
                    ("pending", "pending"),
                    ("registered_at", "created_at"),
                ],
                from: "endpoints LEFT JOIN identities ON identities.id = identity_id",
            },
        }
    }
}

/// Each page is a read of its own, so a slow download holds up nothing.
pub fn stream(
    store: Store,
    what: What,
    format: Format,
) -> impl Stream<Item = Result<Vec<u8>>> + Send + 'static {
    futures_util::stream::try_unfold((store, Some(0)), move |(store, after)| async move {
        let Some(after) = after else { return Ok(None) };
        let Page { text, next, .. } = store.read(move |db| page(db, what, format, after)).await?;
        Ok(Some((text.into_bytes(), (store, next))))
    })
}

/// The rows whose ids follow `after`, which is 0 for the first page.
pub fn page(db: &Db, what: What, format: Format, after: i64) -> Result<Page> {
    let Table { kind, columns, from } = what.table();
    let (names, cells): (Vec<&str>, Vec<&str>) = columns.iter().copied().unzip();
    let (id, cells) = (cells[0], cells.join(", "));
    let query =
        format!("SELECT json_array({cells}) FROM {from} WHERE {id} > ? ORDER BY {id} LIMIT {PAGE_ROWS}");
    let mut rows: Vec<Vec<Value>> = db.all(&query, [after], |row| Ok(row.get::<_, Json<_>>(0)?.0))?;
    for (name, cell) in rows.iter_mut().flat_map(|row| names.iter().zip(row)) {
        if let Some(at) = cell.as_i64().filter(|_| name.ends_with("_at")) {
            *cell = clock::iso(at).into();
        }
    }
    let (count, next) = (rows.len(), rows.get(PAGE_ROWS - 1).and_then(|last| last[0].as_i64()));
    let text = match format {
        Format::Jsonl => rows.into_iter().map(|row| json_line(kind, &names, row)).collect(),
        Format::Csv => csv_lines((after == 0).then_some(&names), &rows)?,
    };
    Ok(Page { text, rows: count, next })
}

fn json_line(kind: &str, names: &[&str], row: Vec<Value>) -> String {
    let mut fields: Map<_, _> = names.iter().map(|name| name.to_string()).zip(row).collect();
    fields.insert("type".into(), kind.into());
    format!("{}\n", Value::Object(fields))
}

fn csv_lines(heading: Option<&[&str]>, rows: &[Vec<Value>]) -> Result<String> {
    let start = Vec::from(if heading.is_some() { BYTE_ORDER_MARK } else { "" });
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(start);
    heading.map_or(Ok(()), |names| writer.write_record(names))?;
    for row in rows {
        writer.write_record(row.iter().map(csv_cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => without_formulas(text),
        Value::Array(items) => items.iter().map(csv_cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Puts an apostrophe wherever a spreadsheet could take a formula to start. That is not only the
/// cell's start: where lists are separated by semicolons, Excel also cuts at those and at line ends.
fn without_formulas(text: &str) -> String {
    let is_skipped = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '"' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
    };
    let is_formula = |text: &str| text.trim_start_matches(is_skipped).starts_with(FORMULA_STARTS);
    let mut safe = String::with_capacity(text.len());
    for (index, piece) in text.split_inclusive([';', '\t', '\r', '\n']).enumerate() {
        if is_formula(if index == 0 { text } else { piece }) {
            safe.push('\'');
        }
        safe.push_str(piece);
    }
    safe
}
