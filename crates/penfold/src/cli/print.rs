//! Messages and tables, with colour on a terminal only.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use penfold::Level;
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub type Cell = (Style, String);

pub fn cell(style: Style, text: impl Display) -> Cell {
    (style, printable(text))
}

pub fn level(level: &Level) -> Cell {
    let style = match level {
        Level::Enforced => GOOD,
        Level::Partial { .. } => CAUTION,
        Level::Absent { .. } => BAD,
    };
    cell(style, level.name())
}

/// One line on stderr. If that is closed there is nobody to tell.
pub fn notice(message: impl Display) {
    let line = format!("penfold: {}\n", printable(message));
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn line(style: Style, text: impl Display) -> io::Result<()> {
    table("", &[vec![cell(style, text)]])
}

/// A heading and its rows, unless there are none.
pub fn section(heading: &str, rows: &[Vec<Cell>]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    line(PLAIN, "")?;
    line(BOLD, heading)?;
    table("  ", rows)
}

pub fn table(indent: &str, rows: &[Vec<Cell>]) -> io::Result<()> {
    /// One long path should not push every other row's columns away.
    const WIDEST: usize = 60;
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| {
        let lengths = rows
            .iter()
            .filter_map(|row| Some(row.get(column)?.1.chars().count()));
        lengths
            .filter(|length| *length <= WIDEST)
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let mut text = String::new();
    for row in rows {
        let used = row
            .iter()
            .rposition(|(_, text)| !text.is_empty())
            .map_or(0, |last| last + 1);
        text += indent;
        for (column, (style, content)) in row.iter().enumerate().take(used) {
            text += &format!("{style}{content}{style:#}");
            if column + 1 < used {
                text += &" ".repeat(2 + widths[column].saturating_sub(content.chars().count()));
            }
        }
        text += "\n";
    }
    anstream::stdout().write_all(text.as_bytes())
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

/// A name that a command chose must not move the cursor or forge a line.
fn printable(text: impl Display) -> String {
    let mut result = String::new();
    for character in text.to_string().chars() {
        if character.is_control() {
            result.extend(character.escape_default());
        } else {
            result.push(character);
        }
    }
    result
}
