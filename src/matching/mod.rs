//! Bringing members together: search, introductions, rounds and standing wishes.

pub mod introductions;
mod newcomers;
pub mod rounds;
pub mod search;
pub mod wishes;

use std::sync::Arc;

use crate::config::Config;
use crate::jobs::Handler;
use crate::store::Store;
use search::Finder;

pub fn handlers(store: &Store, config: &Config, finder: &Arc<Finder>) -> Vec<Arc<dyn Handler>> {
    let mut handlers = finder.handlers();
    handlers.push(Arc::new(introductions::Timer(store.clone())));
    handlers.push(Arc::new(wishes::Teller { store: store.clone(), finder: finder.clone() }));
    handlers.push(Arc::new(rounds::Holder { store: store.clone(), config: config.clone() }));
    handlers.push(Arc::new(newcomers::FollowUp {
        store: store.clone(),
        config: config.clone(),
        finder: finder.clone(),
    }));
    handlers
}
