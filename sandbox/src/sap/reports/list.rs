//! A report's output as ALV prints it in the background: for people, in the user's formats.

use super::{Program, Shown};
use crate::sap::bw::in_notation;
use crate::sap::dictionary::{Field, Kind};
use crate::sap::{Session, decimal};
use crate::settings::NumberFormat;

const ROWS_ON_A_PAGE: usize = 58;

pub fn print(session: &Session, program: &Program, shown: &Shown) -> Vec<String> {
    let (fields, format) = (&shown.fields, session.settings.number_format);
    let cells = |row: &Vec<String>| {
        fields.iter().zip(row).map(|(field, value)| external(field, value, format)).collect()
    };
    let rows: Vec<Vec<String>> = shown.rows.iter().map(cells).collect();
    if program.kind == "WRITE" {
        return rows.iter().map(|row| row.join(" ")).collect();
    }
    let sum = |(at, field): (usize, &Field)| {
        let units = || {
            shown
                .rows
                .iter()
                .map(|row| i128::from(decimal::to_units(&row[at], field.decimals)))
                .sum::<i128>()
        };
        let total =
            (field.data_type == "CURR").then(|| decimal::from_units(units(), field.decimals));
        total.map(|total| external(field, &total, format)).unwrap_or_default()
    };
    let totals: Vec<String> = fields.iter().enumerate().map(sum).collect();
    let has_totals = totals.iter().any(|total| !total.is_empty());
    let titles: Vec<String> = fields.iter().map(|field| field.text.clone()).collect();
    // Columns are as wide as their contents, so they change with the selection.
    let width =
        |at: usize| rows.iter().chain([&titles, &totals]).map(|row| row[at].chars().count()).max();
    let widths: Vec<usize> = (0..fields.len()).filter_map(width).collect();
    let line = |margin: &str, cells: &[String]| {
        let mut line = format!("|{}", if has_totals { margin } else { "" });
        for ((cell, width), field) in cells.iter().zip(&widths).zip(fields) {
            line += &if field.kind == Kind::Packed {
                format!("{cell:>width$}|")
            } else {
                format!("{cell:<width$}|")
            };
        }
        line
    };
    let header = line("  ", &titles);
    let inner = header.chars().count() - 2;
    let rule = "-".repeat(inner + 2);

    let count = in_notation(&rows.len().to_string(), format);
    let statistics = format!(
        "{0}\n|Data statistics|Number of|\n|{1}|\n|Records passed |{count:>9}|\n{0}",
        "-".repeat(27),
        "-".repeat(25)
    );
    let mut lines: Vec<String> = statistics.lines().map(Into::into).collect();
    for page in 0..rows.len().div_ceil(ROWS_ON_A_PAGE).max(1) {
        lines.push(format!(
            "{}   {}   {}",
            session.now().0.format("%d.%m.%Y"),
            program.name,
            page + 1
        ));
        lines.extend([rule.clone(), header.clone(), format!("|{}|", &rule[2..])]);
        lines.extend(
            rows.iter().skip(page * ROWS_ON_A_PAGE).take(ROWS_ON_A_PAGE).map(|row| line("  ", row)),
        );
        if rows.is_empty() {
            lines.push(format!("|{:inner$}|", "List contains no data"));
        } else if has_totals && (page + 1) * ROWS_ON_A_PAGE >= rows.len() {
            lines.push(line("* ", &totals));
        }
        lines.push(rule.clone());
    }
    lines
}

fn external(field: &Field, value: &str, format: NumberFormat) -> String {
    match (field.kind, value.strip_prefix('-')) {
        (Kind::Packed, Some(digits)) => in_notation(digits, format) + "-",
        (Kind::Packed, None) => in_notation(value, format) + " ",
        (Kind::Date, _) if value.len() == 8 && value.is_ascii() && value != "00000000" => {
            format!("{}.{}.{}", &value[6..], &value[4..6], &value[..4])
        }
        (Kind::Date, _) => String::new(),
        _ if field.kind == Kind::Numc || !field.conversion_exit.is_empty() => {
            value.trim_start_matches('0').into()
        }
        _ => value.into(),
    }
}
