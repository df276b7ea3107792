//! Logs go to standard error.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Log, LogFormat, LogLevel};

pub fn start(log: &Log) {
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Libraries stay silent at every level: they log URLs and bodies, which hold tokens and messages.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("appliance", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match log.format {
        LogFormat::Text => ours.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => ours.with(lines.json().flatten_event(true).with_span_list(false)).init(),
    }
    // A panic's message can quote the text that caused it, so only the place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            "panic at {}",
            panic.location().map_or_else(|| "an unknown place".into(), ToString::to_string)
        );
    }));
}
