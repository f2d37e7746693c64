//! The system's clock, and the forms in which SAP stores a moment.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;

use super::store::Database;
use crate::settings::NumberFormat;
use crate::{Result, Settings};

/// A moment in the system's time zone.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Moment(pub DateTime<Tz>);

impl Moment {
    pub fn now(settings: &Settings) -> Self {
        Self::in_zone(settings.time_zone, settings.clock_offset)
    }

    /// Now, by the clock that the system was last served with.
    pub fn remembered(database: &Database) -> Result<Self> {
        let zone = database.property("time-zone")?.and_then(|name| name.parse().ok());
        let offset = database.property("clock-offset")?.and_then(|text| text.parse().ok());
        Ok(Self::in_zone(zone.unwrap_or(Tz::UTC), offset.unwrap_or(0)))
    }

    fn in_zone(zone: Tz, offset: i32) -> Self {
        Self(Utc::now().with_timezone(&zone)).plus(offset.into())
    }

    pub fn plus(self, seconds: i64) -> Self {
        Self(self.0 + TimeDelta::seconds(seconds))
    }

    pub fn date(self) -> String {
        let local = self.0.naive_local();
        format!("{:04}{:02}{:02}", local.year(), local.month(), local.day())
    }

    pub fn time(self) -> String {
        let local = self.0.naive_local();
        format!("{:02}{:02}{:02}", local.hour(), local.minute(), local.second())
    }

    /// As in a TIMESTAMPL field, which is always UTC.
    pub fn stamp(self) -> String {
        let utc = Self(self.0.with_timezone(&Tz::UTC));
        format!("{}{}.{:06}0", utc.date(), utc.time(), self.0.timestamp_subsec_micros())
    }
}

/// Stores the settings that show in tables, or that a change made by another process needs.
pub fn remember(database: &Database, settings: &Settings) -> Result<()> {
    let notation = match settings.number_format {
        NumberFormat::Comma => "",
        NumberFormat::Point => "X",
        NumberFormat::Space => "Y",
    };
    let offset = settings.clock_offset.to_string();
    for (name, value) in [
        ("time-zone", settings.time_zone.name()),
        ("clock-offset", &offset),
        ("notation", notation),
    ] {
        if database.property(name)?.as_deref() != Some(value) {
            database.begin()?;
            database.set_property(name, value)?;
        }
    }
    if !database.is_autocommit() {
        database.execute(
            "UPDATE TTZCU SET TZONESYS = ?1, TZONEDEF = ?1",
            [sap_name(settings.time_zone)],
        )?;
        database.execute("UPDATE USR01 SET DCPFM = ?", [notation])?;
    }
    database.end(true)
}

/// SAP has its own names for zones, and customers add more.
fn sap_name(zone: Tz) -> &'static str {
    match zone.name() {
        "UTC" | "Etc/UTC" => "UTC",
        "Europe/Berlin" | "Europe/Paris" | "CET" => "CET",
        "Europe/London" => "GMTUK",
        "America/New_York" => "EST",
        "America/Chicago" => "CST",
        "America/Los_Angeles" => "PST",
        "Asia/Kolkata" => "INDIA",
        "Asia/Tokyo" => "JAPAN",
        "Australia/Sydney" => "AUSNSW",
        _ => "ZLOCAL",
    }
}
