//! Sales orders: headers (VBAK), items (VBAP) and schedule lines (VBEP). Creating an order logs nothing.

use super::editor::{Editor, Maintenance};
use super::{Model, master_data};
use crate::sap::decimal::{from_units, to_units};
use crate::sap::dictionary::Definition;
use crate::sap::value::Record;
use crate::{Error, Result};

const DAY: i64 = 86_400;
const HISTORY: i64 = 3 * 365 * DAY;
const MOST_ITEMS: i64 = 7;
const ITEM: [&str; 2] = ["VBELN", "POSNR"];

pub const MODEL: Model = Model {
    name: "sales",
    definitions: &[
        include_str!("../../../../fixtures/sap/vbap.ddic"),
        include_str!("../../../../fixtures/sap/sales.ddic"),
    ],
    sql: include_str!("../../../../fixtures/sap/sales.sql"),
    generate,
};

pub const MAINTENANCE: &[Maintenance] = &[
    Maintenance {
        table: "VBAK",
        insert: insert_order,
        update: change_header,
        delete: delete_order,
    },
    Maintenance {
        table: "VBAP",
        insert: insert_item,
        update: change_quantity,
        delete: delete_item,
    },
    Maintenance { table: "VBEP", insert: insert_line, update: postpone, delete: delete_line },
];

/// A material's row in MARA, with its English description as MAKTX.
struct Product(Record);

struct Item<'a> {
    product: &'a Product,
    quantity: i64,
    cents: i64,
}

/// Orders with `rows` items in all, from three years ago until yesterday. A fifth were changed later.
fn generate(editor: &mut Editor, rows: u32) -> Result<()> {
    let (rows, main_client) = (i64::from(rows), editor.client);
    let yesterday = editor.now.plus(-DAY);
    let start = yesterday.plus(-HISTORY);
    for count in 0..(rows / 20).clamp(24, 20_000) {
        editor.now = start.plus(-editor.random.below(HISTORY));
        master_data::create_material(editor)?;
        editor.save()?;
        if count % 2 == 0 {
            master_data::create_customer(editor)?;
            editor.save()?;
        }
    }
    let customers = editor.database.records("KNA1", "", [])?;
    let materials = editor.database.records("MARA", "", [])?;
    let products = materials
        .into_iter()
        .map(|material| product(editor, material))
        .collect::<Result<Vec<_>>>()?;
    let (headers, items) = (editor.database.object("VBAK")?, editor.database.object("VBAP")?);
    let mut made = 0;
    while made < rows {
        let count = (1 + editor.random.below(MOST_ITEMS)).min(rows - made);
        made += count;
        let age = HISTORY * (rows - made) / rows + editor.random.below(600);
        editor.now = yesterday.plus(-age);
        let customer = editor.random.pick(&customers);
        let chosen: Vec<&Product> = (0..count).map(|_| editor.random.pick(&products)).collect();
        let header = create_order(editor, customer, &chosen)?;
        editor.now = editor.now.plus(editor.random.below(age.min(40 * DAY)));
        match editor.random.below(10) {
            0 => change_header(editor, &headers, &header)?,
            1 => {
                for item in editor.related("VBAP", &header.with("POSNR", "000010"), &ITEM)? {
                    change_quantity(editor, &items, &item)?;
                }
            }
            _ => {}
        }
        editor.save()?;
    }
    (editor.client, editor.now) = ("200", yesterday);
    for (customer, product) in customers.iter().zip(&products).take(3) {
        create_order(editor, customer, &[product])?;
    }
    editor.client = main_client;
    Ok(())
}

fn product(editor: &Editor, material: Record) -> Result<Product> {
    let english = material.with("SPRAS", "E");
    let text = editor.related("MAKT", &english, &["MATNR", "SPRAS"])?.pop().unwrap_or_default();
    Ok(Product(english.with("MAKTX", text.text("MAKTX"))))
}

fn any_product(editor: &mut Editor) -> Result<Product> {
    let material = editor.any("MARA")?;
    product(editor, material)
}

impl<'a> Item<'a> {
    fn of(editor: &mut Editor, product: &'a Product) -> Self {
        let cents = 199 + product.0.number("MATNR") * 7919 % 90_000;
        Self { product, quantity: 1 + editor.random.below(12) * editor.random.below(20), cents }
    }

    fn value(&self) -> i64 {
        self.quantity * self.cents
    }
}

fn create_order(editor: &mut Editor, customer: &Record, products: &[&Product]) -> Result<Record> {
    let number = editor.database.next_number("VBELN")?;
    let items: Vec<Item> = products.iter().map(|product| Item::of(editor, product)).collect();
    let company = match customer.text("UWAER") {
        "USD" => "2000",
        "JPY" => "3000",
        "KWD" => "4000",
        _ => "1000",
    };
    let (date, user) = (editor.now.date(), editor.user());
    let values = [
        ("MANDT", editor.client),
        ("VBELN", &format!("{:010}", 4710 + number)),
        ("ERDAT", &date),
        ("ERZET", &editor.now.time()),
        ("ERNAM", user),
        ("AUDAT", &date),
        ("VBTYP", "C"),
        ("TRVOG", "0"),
        ("AUART", *editor.random.pick(&["TA", "TA", "ZWEB", "SO"])),
        ("NETWR", &from_units(items.iter().map(Item::value).sum::<i64>(), 2)),
        ("WAERK", customer.text("UWAER")),
        ("VKORG", company),
        ("VTWEG", *editor.random.pick(&["10", "20", "30"])),
        ("SPART", "00"),
        ("KNUMV", &format!("{:010}", 1_000_000 + number)),
        ("VDATU", &editor.now.plus(14 * DAY).date()),
        ("VPRGR", "1"),
        ("KALSM", "RVAA01"),
        ("VSBED", "01"),
        ("AWAHR", "100"),
        ("BSTNK", &format!("PO-{}", editor.random.below(1_000_000))),
        ("BSTDK", &date),
        ("KUNNR", customer.text("KUNNR")),
        ("STWAE", "EUR"),
        ("KOKRS", "1000"),
        ("BUKRS_VF", company),
        ("UPD_TMSTMP", &editor.now.stamp()),
    ];
    editor.database.insert("VBAK", &values)?;
    let header = Record::from_iter(values);
    for (position, item) in (1..).zip(&items) {
        create_item(editor, &header, position * 10, item, false)?;
    }
    Ok(header)
}

fn create_item(
    editor: &mut Editor,
    header: &Record,
    position: i64,
    item: &Item,
    logged: bool,
) -> Result<()> {
    let material = &item.product.0;
    let key = [
        ("MANDT", editor.client),
        ("VBELN", header.text("VBELN")),
        ("POSNR", &format!("{position:06}")),
    ];
    let (quantity, unit) = (from_units(item.quantity * 1000, 3), material.text("MEINS"));
    let weight = |name| from_units(to_units(material.text(name), 3) * item.quantity, 3);
    let (date, value) = (editor.now.date(), from_units(item.value(), 2));
    let discount = if editor.random.chance(0.2) { -item.value() / 20 } else { 0 };
    let campaign = *editor.random.pick(&["", "SPRING", "TRADE FAIR"]);
    let values = [
        ("MATNR", material.text("MATNR")),
        ("MATWA", material.text("MATNR")),
        ("MATKL", material.text("MATKL")),
        ("ARKTX", material.text("MAKTX")),
        ("PRODH", material.text("PRDHA")),
        ("SPART", material.text("SPART")),
        ("EAN11", material.text("EAN11")),
        ("PSTYV", "TAN"),
        ("FKREL", "A"),
        ("MEINS", unit),
        ("VRKME", unit),
        ("KMEIN", unit),
        ("UMVKZ", "1"),
        ("UMVKN", "1"),
        ("KPEIN", "1"),
        ("KWMENG", &quantity),
        ("KBMENG", &quantity),
        ("NETPR", &from_units(item.cents, 2)),
        ("NETWR", &value),
        ("KZWI1", &value),
        ("KZWI2", &from_units(discount, 2)),
        ("WAVWR", &from_units(item.value() * 7 / 10, 2)),
        ("MWSBP", &from_units(item.value() * 19 / 100, 2)),
        ("WAERK", header.text("WAERK")),
        ("BRGEW", &weight("BRGEW")),
        ("NTGEW", &weight("NTGEW")),
        ("GEWEI", "KG"),
        ("WERKS", header.text("VKORG")),
        ("VSTEL", header.text("VKORG")),
        ("LGORT", *editor.random.pick(&["0001", "0002", ""])),
        ("STCUR", "1.00000"),
        ("GBSTA", *editor.random.pick(&["C", "B", "A"])),
        ("ERDAT", &date),
        ("ERZET", &editor.now.time()),
        ("ERNAM", header.text("ERNAM")),
        ("ZZCAMPAIGN", campaign),
    ];
    // The field was appended after the first orders, which hold NULL in it.
    let appended = header.number("VBELN") > 4730;
    let line = [
        ("ETENR", "0001"),
        ("ETTYP", "CP"),
        ("LFREL", "X"),
        ("EDATU", header.text("VDATU")),
        ("WMENG", &quantity),
        ("BMENG", &quantity),
        ("VRKME", unit),
        ("MEINS", unit),
        ("BWART", "601"),
    ];
    for (table, values) in
        [("VBAP", &values[..values.len() - usize::from(!appended)]), ("VBEP", &line)]
    {
        let row = [&key, values].concat();
        if logged { editor.insert(table, &row)? } else { editor.database.insert(table, &row)? }
    }
    Ok(())
}

/// Every change to an order moves its header's stamps.
fn touch_header(editor: &mut Editor, part: &Record, added_cents: i64) -> Result<()> {
    for header in editor.related("VBAK", part, &["VBELN"])? {
        let value = from_units(to_units(header.text("NETWR"), 2) + added_cents, 2);
        editor.update("VBAK", &header, &[("NETWR", &value)])?;
    }
    Ok(())
}

fn insert_order(editor: &mut Editor, _: &Definition) -> Result<()> {
    let products = (0..=editor.random.below(MOST_ITEMS))
        .map(|_| any_product(editor))
        .collect::<Result<Vec<_>>>()?;
    let customer = editor.any("KNA1")?;
    create_order(editor, &customer, &products.iter().collect::<Vec<_>>()).map(drop)
}

fn change_header(editor: &mut Editor, _: &Definition, header: &Record) -> Result<()> {
    let reference = format!("PO-{}/R", editor.database.next_number("BSTNK")?);
    editor.update("VBAK", header, &[("BSTNK", &reference)])
}

fn delete_order(editor: &mut Editor, _: &Definition, header: &Record) -> Result<()> {
    for table in ["VBEP", "VBAP", "VBAK"] {
        for row in editor.related(table, header, &["VBELN"])? {
            editor.delete(table, &row)?;
        }
    }
    Ok(())
}

/// Half the new items are orders of their own, and half are added to an old order.
fn insert_item(editor: &mut Editor, _: &Definition) -> Result<()> {
    let product = any_product(editor)?;
    let old = if editor.random.chance(0.5) { editor.any("VBAK").ok() } else { None };
    let Some(header) = old else {
        let customer = editor.any("KNA1")?;
        return create_order(editor, &customer, &[&product]).map(drop);
    };
    let sql = "SELECT max(POSNR) FROM VBAP WHERE MANDT = ? AND VBELN = ?";
    let last = editor.database.text(sql, [editor.client, header.text("VBELN")])?;
    let item = Item::of(editor, &product);
    create_item(editor, &header, last.map_or(0, |last| to_units(&last, 0)) + 10, &item, true)?;
    touch_header(editor, &header, item.value())
}

fn change_quantity(editor: &mut Editor, _: &Definition, item: &Record) -> Result<()> {
    let more = 1 + editor.random.below(9);
    let added_cents = more * to_units(item.text("NETPR"), 2);
    let quantity = from_units(to_units(item.text("KWMENG"), 3) + more * 1000, 3);
    let value = from_units(to_units(item.text("NETWR"), 2) + added_cents, 2);
    editor.update("VBAP", item, &[("KWMENG", &quantity), ("NETWR", &value)])?;
    if let Some(line) = editor.related("VBEP", item, &ITEM)?.first() {
        editor.update("VBEP", line, &[("WMENG", &quantity)])?;
    }
    touch_header(editor, item, added_cents)
}

fn delete_item(editor: &mut Editor, _: &Definition, item: &Record) -> Result<()> {
    for line in editor.related("VBEP", item, &ITEM)? {
        editor.delete("VBEP", &line)?;
    }
    editor.delete("VBAP", item)?;
    touch_header(editor, item, -to_units(item.text("NETWR"), 2))
}

fn insert_line(editor: &mut Editor, _: &Definition) -> Result<()> {
    let item = editor.any("VBAP")?;
    let last = editor
        .related("VBEP", &item, &ITEM)?
        .iter()
        .map(|line| line.number("ETENR"))
        .max()
        .unwrap_or(0);
    if last == 9999 {
        return Err(Error::Usage(
            "an item has run out of schedule line numbers; insert fewer".into(),
        ));
    }
    let copied = ["MANDT", "VBELN", "POSNR", "VRKME", "MEINS"].map(|name| (name, item.text(name)));
    let own = [
        ("ETENR", &*format!("{:04}", last + 1)),
        ("ETTYP", "CP"),
        ("EDATU", &editor.now.plus(30 * DAY).date()),
        ("BMENG", "1.000"),
    ];
    editor.insert("VBEP", &[&copied[..], &own].concat())?;
    touch_header(editor, &item, 0)
}

fn postpone(editor: &mut Editor, _: &Definition, line: &Record) -> Result<()> {
    let days = 15 + editor.random.below(60);
    let dates = [days, days + 2].map(|days| editor.now.plus(days * DAY).date());
    editor.update(
        "VBEP",
        line,
        &[("EDATU", &dates[usize::from(dates[0] == line.text("EDATU"))])],
    )?;
    touch_header(editor, line, 0)
}

fn delete_line(editor: &mut Editor, _: &Definition, line: &Record) -> Result<()> {
    editor.delete("VBEP", line)?;
    touch_header(editor, line, 0)
}
