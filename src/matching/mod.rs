//! Bringing members together: search, introductions, rounds and standing wishes.

pub mod introductions;
mod newcomers;
pub mod rounds;
pub mod search;
pub mod wishes;

use std::sync::Arc;

use crate::config::Config;
use crate::jobs::Handler;
use crate::lifecycle::Erasure::{By, CancelsLine, Impersonal, Stays};
use crate::lifecycle::Part;
use crate::store::Store;
use search::Finder;

pub const PARTS: &[Part] = &[
    Part::job(wishes::KIND, CancelsLine),
    Part::job(introductions::record::TIMER, Stays("it has only an id, and ends when it finds no introduction")),
    Part::job(rounds::KIND, Impersonal),
    Part::table("rounds", Impersonal),
    Part::table("introductions", By(introductions::erase_of)).not_exported("it is exported with its sides"),
    Part::table("sides", Stays("it goes with its introduction")).exported(
        "introductions",
        "SELECT handle AS \"with\", answer AS you_agreed, stage IN ('made', 'followed_up') AS is_made, shares_username, has_met
         FROM sides JOIN introductions ON introductions.id = introduction_id JOIN identities ON identities.id = other_id
         WHERE member_id = ? AND was_shown ORDER BY introduction_id",
    ),
    Part::table("wishes", By(wishes::clear))
        .exported("wishes", "SELECT wish, created_at FROM wishes WHERE member_id = ? ORDER BY id")
        .cleared(wishes::clear),
];

pub fn handlers(store: &Store, config: &Config, finder: &Arc<Finder>) -> Vec<Arc<dyn Handler>> {
    let mut handlers = finder.handlers();
    handlers.push(Arc::new(introductions::Timer));
    handlers.push(Arc::new(wishes::Teller { finder: finder.clone() }));
    handlers.push(Arc::new(rounds::Holder { store: store.clone(), config: config.clone() }));
    handlers.push(Arc::new(newcomers::FollowUp {
        store: store.clone(),
        config: config.clone(),
        finder: finder.clone(),
    }));
    handlers
}
