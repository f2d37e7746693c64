//! Atom, which a client gets unless it asks for JSON.

use std::fmt::Write;

use quick_xml::escape::escape;

use super::query::Shape;
use super::value::{Row, Value};
use super::{Page, Service};

pub const PROLOGUE: &str = r#"<?xml version="1.0" encoding="utf-8"?>"#;
pub const METADATA_NAMESPACE: &str =
    "http://schemas.microsoft.com/ado/2007/08/dataservices/metadata";
const DATA_NAMESPACE: &str = "http://schemas.microsoft.com/ado/2007/08/dataservices";

pub fn feed(service: &dyn Service, shape: &Shape, page: &Page) -> String {
    let mut out = open("feed");
    _ = write!(out, "<title>{0}</title><id>{1}/{0}</id>", shape.set.name, service.root());
    if let Some(count) = page.count {
        _ = write!(out, "<m:count>{count}</m:count>");
    }
    entries(&mut out, service, shape, &page.rows);
    if let Some(next) = &page.next {
        _ = write!(out, r#"<link rel="next" href="{}"/>"#, escape(next));
    }
    out + "</feed>"
}

pub fn single(service: &dyn Service, shape: &Shape, row: &Row) -> String {
    let mut out = open("entry");
    content(&mut out, service, shape, row);
    out + "</entry>"
}

fn open(element: &str) -> String {
    format!(
        r#"{PROLOGUE}<{element} xmlns="http://www.w3.org/2005/Atom" xmlns:m="{METADATA_NAMESPACE}" xmlns:d="{DATA_NAMESPACE}">"#
    )
}

fn entries(out: &mut String, service: &dyn Service, shape: &Shape, rows: &[Row]) {
    for row in rows {
        out.push_str("<entry>");
        content(out, service, shape, row);
        out.push_str("</entry>");
    }
}

fn content(out: &mut String, service: &dyn Service, shape: &Shape, row: &Row) {
    let uri = shape.set.uri(service.root(), row);
    let type_name = &shape.set.type_name;
    _ = write!(
        out,
        r#"<id>{uri}</id><category term="{type_name}" scheme="{DATA_NAMESPACE}/scheme"/>"#
    );
    for (navigation, expanded) in &shape.links {
        let name = &navigation.name;
        _ = write!(out, r#"<link rel="{DATA_NAMESPACE}/related/{name}" href="{uri}/{name}">"#);
        if let Some(shape) = expanded {
            let (start, end) = if navigation.many { ("<feed>", "</feed>") } else { ("", "") };
            _ = write!(out, "<m:inline>{start}");
            entries(out, service, shape, &service.related(navigation, row));
            _ = write!(out, "{end}</m:inline>");
        }
        out.push_str("</link>");
    }
    out.push_str(r#"<content type="application/xml"><m:properties>"#);
    for at in &shape.properties {
        let property = &shape.set.properties[*at];
        let (name, kind) = (&property.name, property.kind);
        _ = match &row[*at] {
            Value::Null => write!(out, r#"<d:{name} m:null="true"/>"#),
            cell => {
                write!(
                    out,
                    r#"<d:{name} m:type="Edm.{kind:?}">{}</d:{name}>"#,
                    escape(cell.plain(kind))
                )
            }
        };
    }
    out.push_str("</m:properties></content>");
}
