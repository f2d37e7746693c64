//! Materials and customers.

use super::any_table;
use super::editor::{Editor, Maintenance};
use crate::Result;
use crate::sap::decimal::{from_units, to_units};
use crate::sap::dictionary::Definition;
use crate::sap::value::Record;

pub const MAINTENANCE: &[Maintenance] = &[
    Maintenance {
        table: "MARA",
        insert: |editor, _| create_material(editor),
        update: reweigh,
        delete: delete_material,
    },
    Maintenance { table: "MAKT", insert: translate, update: rename, ..any_table::MAINTENANCE },
    Maintenance {
        table: "KNA1",
        insert: |editor, _| create_customer(editor),
        update: relocate,
        ..any_table::MAINTENANCE
    },
];

/// In English and German.
const PARTS: [[&str; 2]; 8] = [
    ["Pump", "Pumpe"],
    ["Valve", "Ventil"],
    ["Housing", "Gehäuse"],
    ["Screw M8", "Schraube M8"],
    ["Motor", "Motor"],
    ["Sensor", "Fühler"],
    ["Hose 3/4\"", "Schlauch 3/4\""],
    ["Nut & bolt set", "Schraubensatz"],
];
const METALS: [[&str; 2]; 4] =
    [["steel", "Stahl"], ["copper", "Kupfer"], ["brass", "Messing"], ["aluminium", "Aluminium"]];
/// Country, city, language, currency and legal form.
const PLACES: [[&str; 5]; 6] = [
    ["DE", "Köln", "D", "EUR", "GmbH"],
    ["US", "Denver", "E", "USD", "Inc."],
    ["FR", "Orléans", "F", "EUR", "S.A."],
    ["JP", "大阪", "J", "JPY", "株式会社"],
    ["KW", "Salmiya", "E", "KWD", "W.L.L."],
    ["DE", "Düsseldorf", "D", "EUR", "& Co. KG"],
];
const BRANDS: [&str; 6] = ["Nordwind", "Blue Ridge", "Südstern", "L'Atelier", "Kestrel", "Orbit"];
const TRADES: [&str; 5] = ["Trading", "Hydraulics", "Marine", "Mining", "Foods"];

pub fn create_material(editor: &mut Editor) -> Result<()> {
    let material = format!("{:018}", 100_000 + editor.database.next_number("MATNR")?);
    let user = editor.user();
    let random = &mut editor.random;
    let (part, metal, size) = (random.pick(&PARTS), random.pick(&METALS), 10 + random.below(490));
    let grams = 50 + random.below(40_000);
    let values = [
        ("MANDT", editor.client),
        ("MATNR", &material),
        ("ERSDA", &editor.now.date()),
        ("ERNAM", user),
        ("VPSTA", "KVEDLBG"),
        ("PSTAT", "KVEDLBG"),
        ("MTART", *random.pick(&["FERT", "HAWA", "HALB"])),
        ("MBRSH", "M"),
        ("MATKL", &format!("L{:03}", random.below(40))),
        ("MEINS", *random.pick(&["ST", "ST", "KG", "M"])),
        ("WRKST", metal[0]),
        ("BRGEW", &from_units(grams + grams / 10, 3)),
        ("NTGEW", &from_units(grams, 3)),
        ("GEWEI", "KG"),
        ("SPART", *random.pick(&["00", "10", "20"])),
        ("EAN11", &format!("20{:011}", random.below(100_000_000_000))),
        ("PRDHA", &format!("00100{:05}", random.below(12) * 5)),
    ];
    editor.insert("MARA", &values)?;
    for (at, language) in ["E", "D"].into_iter().enumerate() {
        describe(editor, &material, language, &format!("{}, {}, {size} mm", part[at], metal[at]))?;
    }
    Ok(())
}

fn describe(editor: &mut Editor, material: &str, language: &str, text: &str) -> Result<()> {
    let values = [
        ("MANDT", editor.client),
        ("MATNR", material),
        ("SPRAS", language),
        ("MAKTX", text),
        ("MAKTG", &text.to_uppercase()),
    ];
    editor.insert("MAKT", &values)
}

fn reweigh(editor: &mut Editor, _: &Definition, material: &Record) -> Result<()> {
    let weight = from_units(to_units(material.text("BRGEW"), 3) + 1 + editor.random.below(500), 3);
    editor.update("MARA", material, &[("BRGEW", &weight)])
}

fn delete_material(editor: &mut Editor, _: &Definition, material: &Record) -> Result<()> {
    for text in editor.related("MAKT", material, &["MATNR"])? {
        editor.delete("MAKT", &text)?;
    }
    editor.delete("MARA", material)
}

/// A description in one more language, for a material that lacks one.
fn translate(editor: &mut Editor, _: &Definition) -> Result<()> {
    loop {
        let material = editor.any("MARA")?;
        let texts = editor.related("MAKT", &material, &["MATNR"])?;
        let free = ('A'..='Z')
            .map(String::from)
            .find(|language| texts.iter().all(|text| text.text("SPRAS") != language));
        if let Some(language) = free {
            describe(
                editor,
                material.text("MATNR"),
                &language,
                &format!("{} ({language})", material.text("WRKST")),
            )?;
            return editor.update("MARA", &material, &[]);
        }
        // Every language is taken, so make room for the next try.
        create_material(editor)?;
        editor.save()?;
    }
}

fn rename(editor: &mut Editor, _: &Definition, text: &Record) -> Result<()> {
    let stem = text.text("MAKTX").split(',').next().unwrap_or_default();
    let new = format!("{stem}, rev. {}", editor.database.next_number("MAKTX")?);
    editor.update("MAKT", text, &[("MAKTX", &new), ("MAKTG", &new.to_uppercase())])?;
    editor
        .related("MARA", text, &["MATNR"])?
        .iter()
        .try_for_each(|material| editor.update("MARA", material, &[]))
}

pub fn create_customer(editor: &mut Editor) -> Result<()> {
    let number = 4700 + editor.database.next_number("KUNNR")?;
    let user = editor.user();
    let random = &mut editor.random;
    let [country, city, language, currency, form] = PLACES[number as usize % PLACES.len()];
    let brand = random.pick(&BRANDS);
    let values = [
        ("MANDT", editor.client),
        ("KUNNR", &format!("{number:010}")),
        ("LAND1", country),
        ("NAME1", &format!("{brand} {} {form}", random.pick(&TRADES))),
        ("ORT01", city),
        ("PSTLZ", &format!("{:05}", random.below(100_000))),
        ("SORTL", &brand.to_uppercase()),
        ("STRAS", &format!("Harbour Road {}", 1 + random.below(200))),
        ("ERDAT", &editor.now.date()),
        ("ERNAM", user),
        ("KTOKD", "0001"),
        ("SPRAS", language),
        ("UMSA1", &from_units(random.below(90_000) * 100_000, 2)),
        ("UWAER", currency),
    ];
    editor.insert("KNA1", &values)
}

fn relocate(editor: &mut Editor, _: &Definition, customer: &Record) -> Result<()> {
    let street = format!("Station Road {}", editor.database.next_number("STRAS")?);
    editor.update("KNA1", customer, &[("STRAS", &street)])
}
