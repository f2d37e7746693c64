use proptest::prelude::*;

use super::grid::{Grid, Slot};
use super::routes::{Route, STANDARD, slot};
use crate::call::Lines;
use crate::seeded;
use crate::table::tests::table;

const WIDTH: usize = 6;

fn lines(rows: impl IntoIterator<Item = String>) -> Lines {
    let mut lines = Lines::default();
    rows.into_iter().for_each(|row| lines.push(&row));
    lines
}

fn slots(count: usize) -> Vec<Slot> {
    (0..count).map(|at| Slot { offset: at * (WIDTH + 1), length: WIDTH, packed: false }).collect()
}

fn cells(grid: &Grid, columns: usize) -> Vec<Vec<String>> {
    let cell = |row, column| {
        str::from_utf8(grid.row(row).cell(column)).unwrap().trim_end_matches(' ').to_owned()
    };
    (0..grid.len()).map(|row| (0..columns).map(|column| cell(row, column)).collect()).collect()
}

fn rows(alphabet: &str) -> impl Strategy<Value = Vec<Vec<String>>> + use<> {
    let cell = prop::string::string_regex(&format!("[{alphabet}]{{0,3}}")).unwrap();
    let cell = cell.prop_map(|text| text.trim_end_matches(' ').to_owned());
    prop::collection::vec(prop::collection::vec(cell, 4), 1..6)
}

fn padded(row: &[String], width: impl Fn(&str) -> usize) -> String {
    let cells: Vec<String> =
        row.iter().map(|cell| cell.clone() + &" ".repeat(WIDTH - width(cell))).collect();
    cells.join("|").trim_end_matches(' ').into()
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn slots_keep_their_place_whatever_values_hold(rows in rows("a |\\x00\\nä漢😀")) {
        let text = rows.iter().map(|row| padded(row, |cell| cell.encode_utf16().count()));
        prop_assert_eq!(cells(&Grid::slotted(lines(text), &slots(4), false).unwrap(), 4), rows);
    }

    #[test]
    fn cut_leading_blanks_are_restored(rows in rows("a ä漢")) {
        let text = rows.iter().map(|row| padded(row, |cell| cell.chars().count()).trim_start_matches(' ').into());
        prop_assert_eq!(cells(&Grid::slotted(lines(text), &slots(4), false).unwrap(), 4), rows);
    }

    #[test]
    fn offsets_in_bytes_are_understood(rows in rows("a |漢")) {
        let text = rows.iter().map(|row| padded(row, |cell| cell.chars().count() + cell.matches('漢').count()));
        prop_assert_eq!(cells(&Grid::slotted(lines(text), &slots(4), true).unwrap(), 4), rows);
    }

    #[test]
    fn delimited_rows_are_split_only_without_doubt(rows in rows("a |¦}ä"), delimiter in prop::sample::select(&['|', '¦'][..])) {
        let grid = Grid::delimited(lines(rows.iter().map(|row| row.join(&delimiter.to_string()))), 4, delimiter);
        let clear = !rows.concat().concat().contains(delimiter);
        prop_assert_eq!(grid.ok().map(|grid| cells(&grid, 4)), clear.then_some(rows));
    }

    #[test]
    fn any_row_under_any_layout_gives_whole_characters_or_an_error(
        text in prop::collection::vec("[a |ä漢😀]{0,24}", 1..4),
        layout in prop::collection::vec((0..20_usize, 0..8_usize, any::<bool>()), 1..5),
    ) {
        let slots: Vec<Slot> = layout.into_iter().map(|(offset, length, packed)| Slot { offset, length, packed }).collect();
        if let Ok(grid) = Grid::slotted(lines(text.clone()), &slots, false) {
            prop_assert_eq!(cells(&grid, slots.len()).len(), text.len());
        }
    }
}

#[test]
fn a_packed_slot_may_be_wider_than_reported() {
    let mut slots = slots(3);
    slots[0].packed = true;
    let grid = Grid::slotted(lines(["  1.50-|a|b   |c".into()]), &slots, false).unwrap();
    assert_eq!(cells(&grid, 3), [["  1.50-", "a|b", "c"]]);
    assert_eq!(grid.width(0), Some(WIDTH + 1));
}

#[test]
fn a_row_that_ran_over_or_was_cut_is_refused() {
    for damaged in ["123456789    |c", "a     |b"] {
        assert_eq!(
            Grid::slotted(lines(["a     |b     |c".into(), damaged.into()]), &slots(3), false)
                .unwrap_err(),
            1
        );
    }
}

#[test]
fn groups_hold_every_column_and_fit_the_reader() {
    let others: String = (0..90).map(|at| format!(", F{at} CHAR {}", at + 1)).collect();
    let fields = table(&format!("*ID CHAR 30{others}, LONG CHAR 500, TEXT STRG 0")).fields;
    let (narrow, columns): (_, Vec<usize>) = (Route::Narrow(STANDARD), (0..=90).collect());
    let groups = narrow.groups(&fields, &[0], &columns).unwrap();
    assert_eq!(groups.len(), 9);
    assert!(groups.iter().all(|group| group[0] == 0
        && group.iter().map(|at| slot(&fields[*at]) + 1).sum::<usize>() <= 512));
    assert!(columns.iter().all(|column| groups.concat().contains(column)));
    assert_eq!(narrow.groups(&fields, &[0], &[91]), Err(91));
    assert_eq!(narrow.groups(&fields, &[0], &[92]), Err(92));
    assert_eq!(Route::Delimited.groups(&fields, &[0], &[91, 92]), Ok(vec![vec![0, 91, 92]]));
}
