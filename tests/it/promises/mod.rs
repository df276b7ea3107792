//! What must hold whichever bot, channel or wording is in use, and whatever is under way.

mod bots;
mod channels;
mod erasure;
mod memory;
mod order;
mod secrets;

use crate::support::*;

/// Sends `command`, and says yes to the question that it brings.
async fn confirm(world: &World, user: User, command: &str) {
    world.settle().await;
    world.telegram.unread(user);
    let question = world.ask(user, command).await;
    world.telegram.tap(user, &question, question.buttons()[0]).await;
}

/// All that the model has been sent from its request number `from` on.
fn prompts(world: &World, from: usize) -> String {
    world.model.requests()[from..].iter().map(|request| request.body.to_string()).collect()
}
