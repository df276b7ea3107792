//! Members among each other: joining, meeting, and being in control.

mod admission;
mod data;
mod groups;
mod introductions;
mod organisers;
mod privacy;
mod rounds;
mod voice;
mod walk;
mod wishes;
mod wording;

use crate::support::*;

const NAMES: [&str; 8] = ["Eli", "Fay", "Gus", "Hal", "Ivy", "Jon", "Kit", "Lou"];

fn someone(number: usize) -> User {
    User { id: 100 + number as i64, name: NAMES[number % NAMES.len()] }
}

/// Has `user` erased, and waits for the goodbye.
async fn forget(world: &World, user: User) {
    world.telegram.say(user, "/forget").await;
    let question = world.telegram.take(user, "Erase everything").await;
    world.telegram.tap(user, &question, "Yes, erase everything").await;
    world.telegram.take(user, "I've erased you").await;
}

async fn join_rounds(world: &World, user: User) {
    assert_has!(world.choose(user, &world.ask(user, "/rounds").await, "Count me in").await, "You're in");
}
