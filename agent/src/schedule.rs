//! A sync's `schedule` and `timeZone`.

use std::time::Duration;

use adapter_api::config::{Span, SyncConfig};
use adapter_api::{Error, Result};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::Cron;

#[derive(Debug, Clone)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, Tz),
}

impl Schedule {
    pub fn of(sync: &SyncConfig) -> Result<Option<Self>> {
        let zone = sync.time_zone.as_deref().map_or(Ok(Tz::UTC), time_zone)?;
        let Some(text) = &sync.schedule else { return Ok(None) };
        let schedule = match (text.parse(), text.parse()) {
            (Ok(Span(interval)), _) if interval >= Duration::from_secs(1) => Self::Every(interval),
            (_, Ok(cron)) => Self::Cron(Box::new(cron), zone),
            _ => {
                return Err(Error::config(format!("`{text}` is not a schedule"))
                    .remedy("Write an interval such as 15m, or cron such as \"0 2 * * *\".")
                    .key("schedule"));
            }
        };
        Ok(Some(schedule))
    }

    /// When a run is due after one that started then; `None` if never.
    pub fn next_after(&self, start: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match self {
            Self::Every(interval) => Some(start + *interval),
            Self::Cron(cron, zone) => {
                let next = cron.find_next_occurrence(&start.with_timezone(zone), false);
                next.ok().map(|time| time.to_utc())
            }
        }
    }
}

fn time_zone(name: &str) -> Result<Tz> {
    let known = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    known.copied().ok_or_else(|| {
        Error::config(format!("unknown time zone `{name}`"))
            .remedy("Write a name such as Europe/Berlin or UTC.")
            .key("timeZone")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str, zone: &str) -> Result<String> {
        let (schedule, time_zone) = (Some(schedule.into()), Some(zone.into()));
        let schedule = Schedule::of(&SyncConfig { schedule, time_zone, ..Default::default() })?;
        let start = "2024-07-01T10:00:00Z".parse().unwrap();
        Ok(schedule.unwrap().next_after(start).unwrap().to_string())
    }

    #[test]
    fn cron_follows_its_zone_and_an_interval_the_last_start() {
        assert_eq!(next("0 2 * * *", "europe/berlin").unwrap(), "2024-07-02 00:00:00 UTC");
        assert_eq!(next("15m", "UTC").unwrap(), "2024-07-01 10:15:00 UTC");
        assert_eq!(next("0s", "UTC").unwrap_err().key, Some("schedule"));
        assert_eq!(next("15m", "Berlin").unwrap_err().key, Some("timeZone"));
    }
}
