//! One suite for every channel, and what delivery does for a channel that lacks buttons and files.

use std::sync::{Arc, Mutex};

use appliance::community::members;
use appliance::community::proposals::Answer;
use appliance::delivery::accounts::Account;
use appliance::delivery::{
    self, Capabilities, ChannelId, Channels, Chat, Choice, Message, Outgoing, Platform, SendError, Sender,
};
use appliance::store::{self, Store};
use appliance::wording::Key;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;
use crate::web::Lines;

/// A member as their channel's client has them.
enum Client {
    Telegram(User),
    Web(Visitor, Lines),
}

/// A message that a client has shown.
enum Shown {
    Telegram(Sent),
    Web(Value),
}

#[derive(Clone, Copy)]
enum On {
    Telegram,
    Web,
}

impl On {
    async fn join(self, world: &World, user: User) -> Client {
        let mut client = match self {
            Self::Telegram => Client::Telegram(user),
            Self::Web => {
                let visitor = Visitor::member(&world.app, user.name).await;
                let lines = visitor.listen().await;
                Client::Web(visitor, lines)
            }
        };
        client.ask(world, "/profile Potter", "Published").await;
        client
    }
}

impl Client {
    async fn ask(&mut self, world: &World, text: &str, part: &str) -> Shown {
        match self {
            Self::Telegram(user) => world.telegram.say(*user, text).await,
            Self::Web(visitor, _) => visitor.say(text).await,
        }
        self.take(world, part).await
    }

    async fn take(&mut self, world: &World, part: &str) -> Shown {
        match self {
            Self::Telegram(user) => Shown::Telegram(world.telegram.take(*user, part).await),
            Self::Web(_, lines) => Shown::Web(lines.take(part).await),
        }
    }

    async fn reply(&self, world: &World, to: &Shown, text: &str) {
        match (self, to) {
            (Self::Telegram(user), Shown::Telegram(sent)) => world.reply(*user, sent, text).await,
            (Self::Web(visitor, _), Shown::Web(line)) => {
                assert_eq!(visitor.send(json!({ "text": text, "reply_to": line["reply_to"] })).await, 204);
            }
            _ => unreachable!("a client replies to its own messages"),
        }
    }

    async fn tap(&self, world: &World, token: &str) {
        match self {
            Self::Telegram(user) => {
                let query = json!({ "id": "1", "from": user.json(), "data": token });
                world.telegram.deliver(&world.telegram.update("callback_query", query)).await;
            }
            Self::Web(visitor, _) => assert_eq!(visitor.send(json!({ "choice": token })).await, 204),
        }
    }

    /// Taps, and returns the notice that says why nothing came of it.
    async fn tap_in_vain(&mut self, world: &World, token: &str) -> String {
        world.settle().await;
        let before = world.telegram.calls("answerCallbackQuery").len();
        self.tap(world, token).await;
        match self {
            Self::Telegram(_) => {
                world.telegram.called("answerCallbackQuery", before + 1).await.params["text"].to_string()
            }
            Self::Web(_, lines) => lines.notice().await,
        }
    }
}

impl Shown {
    /// The token of its first button.
    fn yes(&self) -> &str {
        match self {
            Self::Telegram(sent) => &sent.params["reply_markup"]["inline_keyboard"][0][0]["callback_data"],
            Self::Web(line) => &line["choices"][0]["value"],
        }
        .as_str()
        .unwrap()
    }
}

/// Declares tests that run once with Ana on each channel.
macro_rules! on_every_channel {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn telegram() {
                super::$name(super::On::Telegram).await;
            }

            #[tokio::test]
            async fn web() {
                super::$name(super::On::Web).await;
            }
        }
    )*};
}

on_every_channel!(
    a_member_is_answered_written_to_and_can_reply,
    a_button_is_a_random_token_that_works_once_and_for_its_owner_only,
    a_button_about_someone_erased_does_nothing,
    a_banned_member_is_told_so_and_can_still_erase_themself,
);

#[test]
fn the_suite_has_every_platform() {
    assert_eq!(
        appliance::channels::PLATFORMS.map(|platform| platform.name().to_owned()),
        ["telegram", "web"]
    );
}

async fn a_member_is_answered_written_to_and_can_reply(on: On) {
    let mut world = World::start(&[]).await;
    let mut ana = on.join(&world, ANA).await;
    ana.ask(&world, "hello", "Heard: hello").await;
    world.ask(BEN, "/send Ana *not bold*").await;
    let relay = ana.take(&world, "*not bold*").await;
    world.settle().await;
    world.restart().await;
    ana.reply(&world, &relay, "my answer").await;
    world.telegram.take(BEN, "my answer").await;
}

async fn a_button_is_a_random_token_that_works_once_and_for_its_owner_only(on: On) {
    let world = World::start(&[]).await;
    let (mut ana, mut cal) = (on.join(&world, ANA).await, on.join(&world, CAL).await);
    world.join(BEN, "Drummer").await;
    world.ask(BEN, "/intro Ana").await;
    let (offer, rounds) =
        (ana.take(&world, "would like to meet").await, ana.ask(&world, "/rounds", "like to be in").await);
    let (card, forget) = (
        ana.ask(&world, "/find drummer", "Drummer").await,
        ana.ask(&world, "/forget", "Erase everything").await,
    );
    for shown in [&offer, &rounds, &card, &forget] {
        assert!(
            shown.yes().len() == 32 && shown.yes().bytes().all(|byte| byte.is_ascii_hexdigit()),
            "{}",
            shown.yes()
        );
        assert_has!(cal.tap_in_vain(&world, shown.yes()).await, "no longer open");
    }
    for old in ["intro:1:yes", "rounds:in", ""] {
        assert_has!(ana.tap_in_vain(&world, old).await, "no longer open");
    }
    ana.tap(&world, offer.yes()).await;
    ana.take(&world, "both said yes").await;
    assert_has!(ana.tap_in_vain(&world, offer.yes()).await, "answered this already");
}

async fn a_button_about_someone_erased_does_nothing(on: On) {
    let world = World::start(&[]).await;
    let mut ana = on.join(&world, ANA).await;
    world.join(BEN, "Drummer").await;
    let card = ana.ask(&world, "/find drummer", "Drummer").await;
    super::confirm(&world, BEN, "/forget").await;
    world.telegram.take(BEN, "I've erased you").await;
    world.join(BEN, "Drummer").await;
    assert_has!(ana.tap_in_vain(&world, card.yes()).await, "no longer open");
    world.assert_quiet(BEN).await;
}

async fn a_banned_member_is_told_so_and_can_still_erase_themself(on: On) {
    let world = World::start(&[]).await;
    world.appoint(BEN).await;
    let mut ana = on.join(&world, ANA).await;
    let rounds = ana.ask(&world, "/rounds", "like to be in").await;
    world.ask(BEN, "/ban Ana").await;
    ana.ask(&world, "hello", "closed this community").await;
    assert_has!(ana.tap_in_vain(&world, rounds.yes()).await, "no longer open");
    let question = ana.ask(&world, "/forget", "Erase everything").await;
    ana.tap(&world, question.yes()).await;
    until("her erasure", || (world.app.count("SELECT count(*) FROM members") == 1).then_some(())).await;
}

#[tokio::test]
async fn a_member_has_one_transcript_across_channels() {
    let world = World::start(&[]).await;
    world.ask(ANA, "said on Telegram").await;
    let rounds = world.ask(ANA, "/rounds").await;
    let browser = Visitor::linked(&world, ANA).await;
    let mut lines = browser.listen().await;
    lines.take("Heard: said on Telegram").await;
    browser.tap(&lines.take("like to be in").await, 0).await;
    lines.take("You're in").await;
    assert_has!(world.toast(ANA, &rounds, "No thanks").await, "answered this already");
    world.ask(ANA, "and again").await;
    lines.take("Heard: and again").await;
    assert_has!(lines.page(), r#""text":"said on Telegram""#, r#""text":"and again""#);
    assert_lacks!(lines.page(), "/chat/login/", "Count me in");
}

/// A channel of plain, short texts, which keeps what it is sent.
#[derive(Default)]
struct Plain(Mutex<Vec<delivery::format::Piece>>);

#[async_trait::async_trait]
impl delivery::Channel for Plain {
    fn id(&self) -> ChannelId {
        ChannelId("plain:1".into())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { notifies: true, max_length: 40, ..Capabilities::default() }
    }

    async fn send(&self, _: &Chat, message: Outgoing<'_>) -> Result<Option<String>, SendError> {
        assert!(message.buttons.is_empty() && message.file.is_none());
        self.0.lock().unwrap().push(message.piece.clone());
        Ok(None)
    }
}

#[tokio::test]
async fn a_channel_without_buttons_gets_links_in_pieces_of_its_length() {
    const PLAIN: Platform = Platform::new("plain");
    let folder = tempfile::tempdir().unwrap();
    let (store, channels, plain) =
        (Store::open(folder.path()).unwrap(), Channels::default(), Arc::<Plain>::default());
    channels.set(&store, PLAIN, Some(plain.clone())).await;
    let sender =
        Sender::new(PLAIN, store.clone(), channels, Arc::new(|_, _| unreachable!("it takes no files")));
    tokio::spawn(appliance::jobs::Queue::new(store.clone(), vec![Arc::new(sender)]).run(Default::default()));

    let choice = Choice::new(Key::ButtonYes, &Answer { token: String::new(), is_yes: true });
    let token = choice.token.clone();
    let sending = store.write(move |tx| {
        store::set_value(tx, store::BASE_URL, "https://example.org")?;
        let member = members::arrive(tx, &Account::new(PLAIN.chat("ana"), "Ana".into()), false)?.member;
        members::send(tx, member, Message::new(Key::HideOffer, ()).asking([choice]))?;
        let export = Some(delivery::Export { member, after_post: 0 });
        members::send(tx, member, Message { export, ..Message::new(Key::Export, ()) }).map(|()| member)
    });
    let member = sending.await.unwrap();
    let pieces = until("both messages", || {
        Some(plain.0.lock().unwrap().clone())
            .filter(|pieces| pieces.iter().any(|piece| piece.text.contains("download")))
    })
    .await;
    assert!(pieces.iter().all(|piece| piece.text.len() <= 40));
    assert_has!(format!("{pieces:?}"), format!("https://example.org/choose/{member}/{token}"));
}

#[tokio::test]
async fn a_choices_page_shows_the_question_and_acts_only_when_confirmed() {
    let mut world = World::start(&[]).await;
    let question = Shown::Telegram(world.ask(ANA, "/rounds").await);
    let (token, stranger) = (question.yes().to_string(), Visitor::stranger(&world.app));
    // Telegram is given the token, which opens nothing by itself.
    let bare = stranger.request(Method::GET, &format!("/choose/1/{token}")).send().await;
    assert_eq!(bare.unwrap().status(), 404);
    world.settle().await;
    world.app.kill();
    let store = Store::open(&world.app.data_dir()).unwrap();
    let key = store.read(move |db| delivery::buttons::link_key(db, &token)).await.unwrap();
    drop(store);
    world.restart().await;
    let (path, stranger) = (format!("/choose/1/{key}"), Visitor::stranger(&world.app));
    assert_has!(stranger.page(&path).await, "Would you like to be in?", "Count me in");
    world.assert_quiet(ANA).await;
    assert_has!(stranger.submit(&path, &[]).await, "Done.");
    world.telegram.take(ANA, "You're in").await;
    assert_has!(stranger.submit(&path, &[]).await, "answered this already");
    for closed in [path.clone(), path.replace("/1/", "/2/")] {
        assert_eq!(stranger.request(Method::GET, &closed).send().await.unwrap().status(), 404);
    }
}
