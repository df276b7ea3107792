//! What comes before a command's work: its settings, its log, and the user to do it as.

use anyhow::Result;

use super::{logging, owner};
use crate::config::{Flags, Loaded};

/// The stored state that a command works on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Data,
    Services,
    Nothing,
}

pub struct Start {
    pub flags: Flags,
    /// Whom root has become.
    user: Option<u32>,
}

impl Start {
    pub fn new(flags: Flags) -> Self {
        Self { flags, user: None }
    }

    /// Call it once, before any thread is started.
    pub fn load(&mut self, needs: Needs) -> Result<Loaded> {
        self.flags.needs_no_data = needs != Needs::Data;
        let loaded = Loaded::read(&self.flags)?;
        let settings = &loaded.settings;
        logging::start(&settings.log);
        let is_the_owners = match needs {
            Needs::Data => true,
            Needs::Services => {
                loaded.system_file().is_some() || settings.svc.state_dir.starts_with(&settings.data_dir)
            }
            Needs::Nothing => false,
        };
        if is_the_owners {
            self.user = owner::assume(&loaded)?;
        }
        Ok(loaded)
    }

    pub fn load_with_notices(&mut self) -> Result<Loaded> {
        let loaded = self.load(Needs::Data)?;
        loaded.notices().iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(loaded)
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        owner::explain(error, self.user)
    }
}
