//! The settings that only a SuccessFactors tenant has.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use humantime::parse_duration;

#[derive(Args, Clone, Debug, PartialEq)]
#[command(next_help_heading = "Simulated SuccessFactors", about = None, long_about = None)]
pub struct TenantSettings {
    /// Serve this V2 metadata file (.gz too), with generated rows, in place of the built-in model
    #[arg(long)]
    pub metadata: Option<PathBuf>,
    /// Entity sets to add, named cust_Extra001 and so on
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u16).range(..=5000))]
    pub extra_sets: u16,
    /// Fields to add to EmpJob, named cust_field1 and so on
    #[arg(long, default_value_t = 0)]
    pub custom_fields: u8,
    /// The most rows in a page
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..=1000))]
    pub page_size: u16,
    /// Entity sets that the user may not read
    #[arg(long, value_delimiter = ',', default_value = "PerNationalId")]
    pub denied_sets: Vec<String>,
    /// Fields, as SET.FIELD, that metadata calls visible but the user may not see
    #[arg(long, value_delimiter = ',')]
    pub denied_fields: Vec<String>,
    /// Entity sets that ignore $orderby and change their order between offset pages
    #[arg(long, value_delimiter = ',', default_value = "EmpPayCompRecurring")]
    pub unstable_sets: Vec<String>,
    /// Further entity sets that answer paging=snapshot with offset pages
    #[arg(long, value_delimiter = ',')]
    pub no_snapshots: Vec<String>,
    /// How long a snapshot lasts between two pages
    #[arg(long, default_value = "15m", value_parser = parse_duration)]
    pub snapshot_life: Duration,
    /// How long an idle session lasts
    #[arg(long, default_value = "30m", value_parser = parse_duration)]
    pub session_life: Duration,
    /// How long an OAuth token lasts
    #[arg(long, default_value = "24h", value_parser = parse_duration)]
    pub token_life: Duration,
    /// The Retry-After header of the throttle fault; empty for none
    #[arg(long, default_value = "1")]
    pub retry_after: String,
    /// The state of the API user
    #[arg(long, default_value = "active")]
    pub account: Account,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Account {
    Active,
    PasswordExpired,
    NoBasic,
    NoApi,
}
