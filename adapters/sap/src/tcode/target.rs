//! The program and the variant that a transaction stands for.

use adapter_api::config::{ProgramType, SyncConfig};
use adapter_api::{Error, Need, Result};

use crate::consult::Tables;
use crate::validate::object_name;

/// Bits of TSTC-CINFO.
const REPORT: u8 = 0x80;
const PARAMETERS: u8 = 0x02;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    pub transaction: String,
    pub program: String,
    pub variant: String,
    pub layout: String,
}

fn has(flags: &str, bits: u8) -> bool {
    u8::from_str_radix(flags, 16).is_ok_and(|flags| flags & bits != 0)
}

pub fn may_be_report(flags: &str) -> bool {
    has(flags, REPORT | PARAMETERS)
}

impl Target {
    pub async fn of(tables: &Tables, sync: &SyncConfig) -> Result<Self> {
        let name = object_name(sync)?;
        let mut target = match sync.program_type {
            Some(ProgramType::Program) => Self { program: name, ..Self::default() },
            _ => Self::of_transaction(tables, name).await.map_err(|error| error.key("obj"))?,
        };
        let upper = |name: &String| name.trim().to_uppercase();
        target.variant = sync.selection_variant.as_ref().map_or(target.variant, upper);
        target.layout = sync.output_variant.as_ref().map(upper).unwrap_or_default();
        Ok(target)
    }

    async fn of_transaction(tables: &Tables, name: String) -> Result<Self> {
        let by = ("TCODE", &[name.as_str()][..]);
        let (found, parameters) = futures::try_join!(
            tables.rows("TSTC", &["PGMNA", "CINFO"], by),
            tables.rows("TSTCP", &["PARAM"], by),
        )?;
        let row = found.first().ok_or_else(|| {
            Error::config(format!("SAP has no transaction {name}")).remedy(
                "`agent discover --type tcode` lists them. For a program, add `programType: program`.",
            )
        })?;
        let parameters = parameters.first().map_or("", |row| row[0].trim());
        let started = match has(&row[1], REPORT) && !row[0].is_empty() {
            true => Some((row[0].as_str(), parameters)),
            false => started_report(parameters),
        };
        let (program, variant) = started.ok_or_else(|| {
            Error::config(format!("the transaction {name} does not start a report"))
                .remedy(format!("Find the report or the tables behind {name}, and sync those."))
                .needs(Need::Unsupported)
        })?;
        Ok(Self {
            program: program.into(),
            variant: variant.into(),
            transaction: name,
            layout: String::new(),
        })
    }
}

/// From `/*START_REPORT D_SREPOVARI-REPORT=ZREP;D_SREPOVARI-VARIANT=V1;`.
fn started_report(parameters: &str) -> Option<(&str, &str)> {
    let (_, values) = parameters.split_once("START_REPORT")?;
    let value = |name: &str| {
        let mut pairs = values.split(';').filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| key.trim().strip_prefix("D_SREPOVARI-") == Some(name))
            .map(|(_, value)| value.trim())
    };
    // Other types, such as AQ for SAP Query, name something that is not a program.
    let is_program = matches!(value("REPORTTYPE"), None | Some(""));
    Some((value("REPORT").filter(|_| is_program)?, value("VARIANT").unwrap_or_default()))
}
