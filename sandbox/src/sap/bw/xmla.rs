//! `/sap/bw/xml/soap/xmla`. BW's errors are SOAP faults under HTTP 200.

use axum::http::{Method, StatusCode};

use super::execute::execute;
use super::query::Query;
use crate::http::{Reply, Request};
use crate::sap::Session;
use crate::sap::xml::{Element, escape};
use crate::settings::SoapControls;

const ENVELOPE: &str = "http://schemas.xmlsoap.org/soap/envelope/";
const ANALYSIS: &str = "urn:schemas-microsoft-com:xml-analysis";

pub type Answer<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub fn serve(session: &Session, request: &Request, _: &str) -> Reply {
    if !session.settings.bw.xmla {
        return Reply::page(StatusCode::FORBIDDEN, "Service cannot be reached");
    } else if request.method != Method::POST || !request.has_content_type("text/xml") {
        return Reply::page(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Unsupported Media Type");
    }
    let mut out = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?><SOAP-ENV:Envelope xmlns:SOAP-ENV=\"{ENVELOPE}\"><SOAP-ENV:Body>"
    );
    let start = out.len();
    if let Err(error) = answer(session, request, &mut out) {
        out.truncate(start);
        out += "<SOAP-ENV:Fault><faultcode>XMLAnalysisError.0x80000005</faultcode>\
                <faultstring>The XML for Analysis provider encountered an error</faultstring>\
                <detail><Error ErrorCode=\"0x80000005\" Source=\"XML for Analysis Provider\" Description=\"";
        escape(&mut out, &error.to_string(), SoapControls::Reference);
        out += "\"/></detail></SOAP-ENV:Fault>";
    }
    Reply::new(
        StatusCode::OK,
        "text/xml; charset=utf-8",
        out + "</SOAP-ENV:Body></SOAP-ENV:Envelope>",
    )
}

fn answer(session: &Session, request: &Request, out: &mut String) -> Answer {
    let envelope = Element::parse(&request.body)?;
    let body = envelope.child(ENVELOPE, "Body").and_then(|body| body.children.first());
    let call =
        body.filter(|call| call.namespace == ANALYSIS).ok_or("Expected Discover or Execute")?;
    let method = call.name.as_str();
    if request.header("soapaction").map(|it| it.trim_matches('"'))
        != Some(&format!("{ANALYSIS}:{method}"))
    {
        return Err("The SOAPAction header does not name the method".into());
    }
    session.counters.called(method);
    if session.dumps {
        return Err("Time limit exceeded".into());
    }
    let text = |path: &[&str]| below(call, path).map_or("", |element| element.text.as_str());
    let property = |name| text(&["Properties", "PropertyList", name]);
    let kind = if method == "Discover" { "rowset" } else { "mddataset" };
    *out += &format!(
        "<{method}Response xmlns=\"{ANALYSIS}\"><return><root xmlns=\"{ANALYSIS}:{kind}\" \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\">\
         <xsd:schema><xsd:element name=\"root\"/></xsd:schema>"
    );
    match (method, property("Format"), property("AxisFormat")) {
        ("Discover", ..) => {
            let restrictions = below(call, &["Restrictions", "RestrictionList"]);
            discover(
                session,
                text(&["RequestType"]),
                restrictions.map_or(&[], |it| &it.children),
                out,
            )?;
        }
        ("Execute", "Multidimensional", "TupleFormat") => {
            execute(session, text(&["Command", "Statement"]), out)?
        }
        _ => return Err("The method or its format is not supported".into()),
    }
    *out += &format!("</root></return></{method}Response>");
    Ok(())
}

fn below<'a>(element: &'a Element, path: &[&str]) -> Option<&'a Element> {
    path.iter().try_fold(element, |parent, name| parent.child(ANALYSIS, name))
}

fn discover(session: &Session, kind: &str, restrictions: &[Element], out: &mut String) -> Answer {
    let admits =
        |name: &str, value: &str| restrictions.iter().all(|it| it.name != name || it.text == value);
    let mut rows = Vec::new();
    for query in Query::released(session.database)? {
        if admits("CATALOG_NAME", &query.provider) && admits("CUBE_NAME", &query.cube) {
            rows.extend(query.rowset(session.database, kind)?.ok_or("Unknown request type")?);
        }
    }
    // Providers are cubes too.
    if kind == "MDSCHEMA_CUBES" && restrictions.is_empty() {
        rows.push(vec![("CATALOG_NAME", "$INFOCUBE".into()), ("CUBE_NAME", "$ZSALES".into())]);
    }
    for row in rows {
        out.push_str("<row>");
        row.iter().for_each(|(name, text)| element(out, name, text));
        out.push_str("</row>");
    }
    Ok(())
}

pub fn element(out: &mut String, name: &str, text: &str) {
    out.extend(["<", name, ">"]);
    escape(out, text, SoapControls::Reference);
    out.extend(["</", name, ">"]);
}
