//! Root works on another user's data as that user, so that whatever it leaves there, even after a crash, is theirs.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::config::Loaded;

/// Root may still name any file to read or write, and any port. Programs that this one starts may not.
const KEPT: CapabilitySet = CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::NET_BIND_SERVICE);

/// Call it before any thread is started: the change is this thread's, and later ones inherit it.
pub fn assume(loaded: &Loaded) -> Result<()> {
    let data_dir = &loaded.settings.data_dir;
    // The packaged service has no data before its first start, as when a backup is restored on a new machine.
    let owned = data_dir.metadata().ok().or_else(|| loaded.system_file()?.metadata().ok());
    let Some(owned) = owned.filter(|owned| geteuid().is_root() && owned.uid() != 0) else { return Ok(()) };
    switch_to(Uid::from_raw(owned.uid()), Gid::from_raw(owned.gid())).with_context(|| {
        format!("cannot act as user {}, who owns {}; run this as that user", owned.uid(), data_dir.display())
    })
}

fn switch_to(user: Uid, group: Gid) -> rustix::io::Result<()> {
    let kept = thread::capabilities(None)?.permitted & KEPT;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )
}
