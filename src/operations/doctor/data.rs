//! The disk, the database and its backups.

use anyhow::{Context, Result, bail, ensure};
use indicatif::DecimalBytes;
use rustix::fs::Access;

use crate::clock::{self, DAY, HOUR};
use crate::config::Settings;
use crate::diagnosis::failure;
use crate::diagnosis::{Finding, off, ok};
use crate::engine::{Engine, forgetting};
use crate::operations::daily;
use crate::store::inspection::Inspection;
use crate::store::{Folder, backups, disk};

/// One missed day can be a restart at the wrong hour.
const OVERDUE: i64 = 2 * DAY;

/// Whether harnessd holds conversations that should go, and cannot be asked to delete them.
pub fn has_stranded_copies(settings: &Settings) -> bool {
    let waiting = || {
        Inspection::of_folder(&settings.data_dir)?
            .db
            .exists("SELECT 1 FROM jobs WHERE kind = ?", [forgetting::REMOTE])
    };
    !Engine::is_remote(settings) && Folder::has_data(&settings.data_dir) && waiting().unwrap_or(false)
}

pub fn examine(settings: &Settings) -> [(&'static str, Finding); 3] {
    let data_dir = &settings.data_dir;
    let opened = Folder::has_data(data_dir).then(|| Inspection::of_folder(data_dir)).transpose();
    let readable = opened.as_ref().ok().and_then(Option::as_ref);
    let (space, backup) = (space(settings, readable), backup(settings, readable));
    [("disk", space), ("database", database(settings, opened)), ("backup", backup)]
}

fn space(settings: &Settings, database: Option<&Inspection>) -> Finding {
    let data_dir = std::path::absolute(&settings.data_dir)?;
    // `serve` would make the rest of the path.
    let folder = data_dir.ancestors().find(|path| path.exists()).context("There is no root folder.")?;
    ensure!(
        folder.is_dir() && rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
        "This user cannot keep data in {}. Run this as the server's user, or set data_dir to a folder that it owns.",
        folder.display()
    );
    let free = disk::free_bytes(folder)?;
    ensure!(
        free >= disk::RESERVE,
        "Only {} is free in {}. Make room, or the server will stop taking messages.",
        DecimalBytes(free),
        folder.display()
    );
    let needed = database.filter(|_| settings.backup.daily).and_then(|database| database.backup_bytes().ok());
    if let Some(needed) = needed {
        let backups = backups::folder(&data_dir);
        disk::ensure_room(if backups.is_dir() { &backups } else { folder }, needed).map_err(|error| {
            failure(format!("a backup would not fit: {error:#}"), "A lower backup.keep_days keeps fewer.")
        })?;
    }
    ok(format!("{} is free in {}.", DecimalBytes(free), folder.display()))
}

fn database(settings: &Settings, opened: Result<Option<Inspection>>) -> Finding {
    let Some(database) = opened.map_err(|error| failure(error, ""))? else {
        return off(format!(
            "There is none in {} yet. `appliance serve` makes it.",
            settings.data_dir.display()
        ));
    };
    database.check_integrity().map_err(|error| {
        failure(error, "Stop the server, and run `appliance restore --force` on the newest backup.")
    })?;
    let pending = if database.is_current() { "" } else { " Its format is updated at the next start." };
    ok(format!("It is whole, at {}.{pending}", DecimalBytes(database.db.bytes()?.unsigned_abs())))
}

fn backup(settings: &Settings, database: Option<&Inspection>) -> Finding {
    let Some(database) = database else { return off("There is no readable database to back up.") };
    let read = || {
        let db = &database.db;
        anyhow::Ok((backups::last_at(db, &settings.data_dir)?, database.made_at()?, daily::failure(db)?))
    };
    let (last, made_at, failed) = read().map_err(|error| failure(error, "See the database's check."))?;
    let age = clock::now() - last.unwrap_or(made_at);
    let told = match (last, age / HOUR) {
        (None, _) => "None has been taken yet.".into(),
        (Some(_), ..1) => "The last was taken within the hour.".into(),
        (Some(_), hours @ ..48) => format!("The last was taken {hours} h ago."),
        (Some(_), hours) => format!("The last was taken {} days ago.", hours / 24),
    };
    if let Some(reason) = failed {
        bail!("{} {told}", failure(reason, "The server tries again within the hour."));
    }
    if !settings.backup.daily {
        return off(format!("backup.daily is false. {told}"));
    }
    ensure!(age < OVERDUE, "{told} Keep `appliance serve` running, or run `appliance backup FILE`.");
    ok(told)
}
