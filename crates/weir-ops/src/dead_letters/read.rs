//! `list`, `show` and `export`.

use std::io::{BufWriter, IsTerminal, Write, stdout};

use anyhow::ensure;
use serde_json::json;
use weir_columns::native::{Framing, write_block};
use weir_delivery::DeadLetter;

use super::find::Letter;
use super::json::Writer;
use crate::output::{counted, printable, printable_json};

pub fn list(letters: &[Letter], as_json: bool) -> anyhow::Result<()> {
    each(letters, |out, Letter { table, id, .. }, content| {
        let time = jiff::Timestamp::from_second((content.written_ms / 1000) as i64)?.to_string();
        let (table, rows, reason) = (table.to_string(), content.rows.rows(), content.reason);
        let line = if as_json {
            let line =
                json!({"id": id, "table": table, "time": time, "rows": rows, "reason": reason});
            printable_json(&line.to_string())
        } else {
            [id, &table, &time, &rows.to_string(), &reason].map(|cell| printable(cell)).join("\t")
        };
        Ok(writeln!(out, "{line}")?)
    })
}

pub fn show(letters: &[Letter]) -> anyhow::Result<()> {
    each(letters, |out, Letter { table, id, .. }, DeadLetter { reason, rows, .. }| {
        let (table, reason) = (json!(table.to_string()), json!(reason));
        let head = format!(r#"{{"id":{},"table":{table},"reason":{reason},"row":"#, json!(id));
        let mut writer = Writer::default();
        for row in 0..rows.rows() {
            writer.json.clone_from(&head);
            writer.row(&rows, row);
            writeln!(out, "{}}}", printable_json(&writer.json))?;
        }
        if writer.lossy {
            tracing::warn!("{id} holds bytes that are not UTF-8: only `export` gives them exactly");
        }
        Ok(())
    })
}

pub fn export(letter: &Letter) -> anyhow::Result<()> {
    ensure!(!stdout().is_terminal(), "the rows are binary: send them to a file or a pipe");
    let mut bytes = Vec::new();
    write_block(&letter.read()?.rows, Framing::Plain, &mut bytes);
    stdout().write_all(&bytes)?;
    Ok(stdout().flush()?)
}

/// A damaged letter hides no other: it is reported, and the command fails at the end.
fn each(
    letters: &[Letter],
    print: impl Fn(&mut dyn Write, &Letter, DeadLetter) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut out, mut unreadable) = (BufWriter::new(stdout().lock()), 0);
    for letter in letters {
        match letter.read() {
            Ok(content) => print(&mut out, letter, content)?,
            Err(error) => {
                tracing::error!("{error:#}");
                unreadable += 1;
            }
        }
    }
    out.flush()?;
    ensure!(unreadable == 0, "{} could not be read", counted(unreadable, "letter"));
    Ok(())
}
