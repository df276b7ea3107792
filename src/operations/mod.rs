//! Looking after a server: checks, backups, exports and metrics.

pub mod checks;
pub mod daily;
pub mod doctor;
pub mod export;
pub mod metrics;
pub mod rehearsal;
pub mod status;
