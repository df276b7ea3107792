//! Root works on another user's data as that user. Whatever it leaves there is then theirs, and they cannot
//! steer root by the settings or by links.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::config::Loaded;

/// Programs that this one starts do not keep it.
const KEPT: CapabilitySet = CapabilitySet::NET_BIND_SERVICE;

/// Returns the user that it has become, if any.
///
/// Call it before any thread is started: the change is this thread's, and later ones inherit it.
pub fn assume(loaded: &Loaded) -> Result<Option<u32>> {
    // The service can change its settings file and where `data_dir` points, but not who owns that file's folder.
    let system_file = loaded.system_file();
    let deciding = [system_file.and_then(Path::parent), system_file, Some(&loaded.settings.data_dir)];
    let owned = deciding.into_iter().flatten().find_map(|path| {
        path.metadata().ok().filter(|owned| owned.uid() != 0).map(|owned| (path, owned.uid(), owned.gid()))
    });
    let Some((path, user, group)) = owned.filter(|_| geteuid().is_root()) else { return Ok(None) };
    switch_to(Uid::from_raw(user), Gid::from_raw(group)).with_context(|| {
        format!("cannot act as user {user}, who owns {}; run this as that user", path.display())
    })?;
    Ok(Some(user))
}

/// Root does not expect to be refused a file.
pub fn explain(error: anyhow::Error, user: Option<u32>) -> anyhow::Error {
    let is_denied = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::PermissionDenied)
    };
    match user.filter(|_| error.chain().any(is_denied)) {
        Some(user) => anyhow::anyhow!(
            "{error:#}. This ran as user {user}, who owns the data: name a file in a folder that it can use, \
             such as /var/tmp, and `chown {user}` one that it must read"
        ),
        None => error,
    }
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
