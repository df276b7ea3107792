//! Start-up, rest, and the operator's commands.

use std::time::Duration;

use anyhow::Result;

use crate::community::Community;
use crate::table::{self, Column};

const REST: Duration = Duration::from_secs(10);

pub async fn measure(community: &mut Community, column: &mut Column) -> Result<()> {
    let server = &mut community.server;
    column.add("The database", format!("{:.0} MB", server.database_mb()));
    column.add("`import`", table::time(community.import_took));
    let mut starts = Vec::new();
    for _ in 0..10 {
        starts.push(server.restart(&[]).await?);
        server.settle().await?;
    }
    column.add("Start-up, until `/health` answers", table::spread(starts));

    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = server.cpu()?;
    tokio::time::sleep(REST).await;
    let cpu = table::time(server.cpu()? - before);
    column
        .add(format!("At rest: CPU in {REST:?}, memory"), format!("{cpu}, {:.0} MB", server.resident_mb()?));

    let quick = ["health", "invite", "jobs", "agent list"].map(|command| (command, 20));
    let long = ["round preview", "export", "verify", "backup copy.tar"].map(|command| (command, 1));
    for (command, times) in quick.into_iter().chain(long) {
        let arguments = Vec::from_iter(command.split(' '));
        column.time(&format!("`{command}`"), 0..times, async |_| server.run(&arguments).await).await?;
    }
    let restore = async |()| server.run(&["restore", "copy.tar", "--data-dir", "restored"]).await;
    column.time("`restore copy.tar`", [()], restore).await?;
    std::fs::remove_dir_all(server.path("restored"))?;
    Ok(std::fs::remove_file(server.path("copy.tar"))?)
}
