//! A sync's `schedule` and `timeZone`, and when its next run is due.

use std::time::Duration;

use adapter_api::config::{Span, SyncConfig};
use adapter_api::{Error, Result};
use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};

use crate::history::Standing;
use crate::project::SyncDef;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(600);
/// A clock that is set back by less is simply waited for.
const CLOCK_CORRECTION: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, Tz),
}

impl Schedule {
    pub fn of(sync: &SyncConfig) -> Result<Option<Self>> {
        let zone = sync.time_zone.as_deref().map_or(Ok(Tz::UTC), time_zone)?;
        let Some(text) = &sync.schedule else { return Ok(None) };
        // So that `30 2,14 * * *`, like `30 2 * * *`, runs once in the night of a clock change.
        let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let schedule = match (text.parse(), cron.parse(text)) {
            (Ok(Span(interval)), _) if interval >= Duration::from_secs(1) => Self::Every(interval),
            (_, Ok(cron)) => Self::Cron(Box::new(cron), zone),
            _ => {
                return Err(Error::config(format!("`{text}` is not a schedule"))
                    .remedy("Write an interval such as 15m, or cron such as \"0 2 * * *\".")
                    .key("schedule"));
            }
        };
        if schedule.next_after(Utc::now()).is_none() {
            let error = Error::config(format!("the schedule `{text}` names no time to come"));
            return Err(error
                .remedy("The fields are minute, hour, day, month and weekday.")
                .key("schedule"));
        }
        Ok(Some(schedule))
    }

    /// When a run is due after one that started then; `None` if never.
    pub fn next_after(&self, start: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match self {
            Self::Every(interval) => Some(start + *interval),
            Self::Cron(cron, zone) => {
                let next =
                    cron.find_next_occurrence(&start.trunc_subsecs(0).with_timezone(zone), false);
                next.ok().map(|time| time.to_utc())
            }
        }
    }
}

/// When `serve` starts the sync next, unless it is paused. Times that were missed come to one: `now`.
pub fn next_run(sync: &SyncDef, standing: &Standing, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    if !sync.is_enabled() || sync.schedule.is_none() && !sync.is_stream() {
        return None;
    }
    let last = standing.runs.first();
    let ended = last.map(|run| run.ended.unwrap_or(run.started));
    let due = match (last.zip(ended), &sync.schedule) {
        (None, _) => now,
        (Some((run, _)), None) if run.is_running() => return None,
        (Some((_, ended)), _) if ended > now + CLOCK_CORRECTION => now,
        (Some((run, ended)), _) if run.retry => ended + back_off(standing.retries),
        (Some((run, _)), Some(schedule)) => schedule.next_after(run.started)?,
        (Some((_, ended)), None) if standing.failures > 0 => ended + back_off(standing.failures),
        (Some(_), None) => now,
    };
    Some(due.max(now))
}

fn back_off(tries: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(tries.saturating_sub(1))).min(SLOWEST_RETRY)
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

    /// The next runs after a start, in UTC.
    fn runs(schedule: &str, zone: &str, start: &str, count: usize) -> Result<String> {
        let (schedule, time_zone) = (Some(schedule.into()), Some(zone.into()));
        let config = SyncConfig { schedule, time_zone, ..Default::default() };
        let schedule = Schedule::of(&config)?.unwrap();
        // A run starts a little after its time.
        let next = |time: &DateTime<Utc>| schedule.next_after(*time + Duration::from_millis(7));
        let times = std::iter::successors(start.parse().ok(), next).skip(1).take(count);
        Ok(times.map(|time| time.format("%d %H:%M").to_string()).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn cron_follows_its_zone_and_an_interval_the_last_start() {
        let next = |schedule, zone| runs(schedule, zone, "2024-07-01T10:00:00Z", 1);
        assert_eq!(next("0 2 * * *", "europe/berlin").unwrap(), "02 00:00");
        assert_eq!(next("15m", "UTC").unwrap(), "01 10:15");
        assert_eq!(next("0s", "UTC").unwrap_err().key, Some("schedule"));
        assert_eq!(next("0 0 30 2 *", "UTC").unwrap_err().key, Some("schedule"));
        assert_eq!(next("15m", "Berlin").unwrap_err().key, Some("timeZone"));
    }

    #[test]
    fn a_time_of_day_runs_once_in_the_night_of_a_clock_change() {
        let spring = |cron| runs(cron, "Europe/Berlin", "2024-03-30T23:00:00Z", 2).unwrap();
        assert_eq!(spring("30 2 * * *"), "31 01:00, 01 00:30");
        assert_eq!(spring("30 2,14 * * *"), "31 01:00, 31 12:30");
        let autumn = |cron| runs(cron, "Europe/Berlin", "2024-10-26T23:00:00Z", 2).unwrap();
        assert_eq!(autumn("30 2 * * *"), "27 00:30, 28 01:30");
        assert_eq!(autumn("30 2,14 * * *"), "27 00:30, 27 13:30");
        // A run by hand in the repeated hour does not bring the time round again.
        assert_eq!(
            runs("30 2 * * *", "Europe/Berlin", "2024-10-27T01:10:00Z", 1).unwrap(),
            "28 01:30"
        );
    }

    #[test]
    fn a_frequent_schedule_keeps_its_pace_across_a_clock_change() {
        for start in ["2024-03-31T00:00:00Z", "2024-10-27T00:00:00Z"] {
            let times = runs("*/30 * * * *", "Europe/Berlin", start, 4).unwrap();
            assert_eq!(
                times.replace(&format!("{} ", &start[8..10]), ""),
                "00:30, 01:00, 01:30, 02:00"
            );
        }
    }

    #[test]
    fn the_wait_doubles_up_to_ten_minutes() {
        assert_eq!(
            [0, 1, 2, 3, 10, u32::MAX].map(|tries| back_off(tries).as_secs()),
            [2, 2, 4, 8, 600, 600]
        );
    }
}
