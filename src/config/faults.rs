//! Settings that are well typed, but cannot work alone or together.

use super::settings::{Join, Settings, TelegramMode};
use super::values::{Secret, WebUrl};

/// What a prompt needs besides the operator's own words: the rules, the tools, a member's record and a few exchanges.
const RESERVED_TOKENS: usize = 2200;

impl Settings {
    /// Whether the persona and the community's texts leave room for a conversation, in a prompt of `tokens`.
    pub fn leaves_room_in(&self, tokens: usize) -> bool {
        let bytes: usize = self.prompt_texts().iter().map(|(_, bytes)| bytes).sum();
        bytes / 4 + RESERVED_TOKENS <= tokens
    }

    /// The operator's texts that are in every prompt, by key, with their sizes.
    fn prompt_texts(&self) -> [(&'static str, usize); 4] {
        let community = &self.community;
        [
            ("persona.prompt", &self.persona.prompt),
            ("community.purpose", &community.purpose),
            ("community.questions", &community.questions),
            ("community.name", &community.name),
        ]
        .map(|(key, text)| (key, text.as_ref().map_or(0, String::len)))
    }

    /// The first setting that has the right type but cannot work, and what to do about it.
    pub(super) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let url_safe =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let bad_token = |token: &Secret| {
            !token
                .expose()
                .split_once(':')
                .is_some_and(|(id, rest)| id.parse::<u64>().is_ok() && !rest.is_empty() && url_safe(rest))
        };
        let bad_secret = |secret: &Secret| secret.expose().len() > 256 || !url_safe(secret.expose());
        let telegram = &self.telegram;
        let public_url = self.public_url.as_ref().map(WebUrl::url);
        let https_host = public_url.filter(|url| url.scheme() == "https").and_then(|url| url.host_str());
        let checks = [
            (
                self.domain.as_ref().is_some_and(|domain| Some(domain.as_str()) != https_host),
                "public_url",
                "with domain it must be an https:// address of that name; behind a reverse proxy, unset domain",
            ),
            (
                self.tls.certificate.is_some() && self.tls.key.is_none(),
                "tls.certificate",
                "it needs tls.key too",
            ),
            (
                self.tls.key.is_some() && self.tls.certificate.is_none(),
                "tls.key",
                "it needs tls.certificate too",
            ),
            (
                self.tls.certificate.is_some() && https_host.is_none(),
                "tls.certificate",
                "set domain to the name that it is for, or public_url to an https:// address",
            ),
            (
                self.acme
                    .email
                    .as_ref()
                    .is_some_and(|email| !email.contains('@') || email.contains([' ', ',', ':'])),
                "acme.email",
                "expected one address, such as you@example.org",
            ),
            (
                telegram.token.as_ref().is_some_and(bad_token),
                "telegram.token",
                "expected digits, a colon and a key, exactly as @BotFather gave them",
            ),
            (
                telegram.webhook_secret.as_ref().is_some_and(bad_secret),
                "telegram.webhook_secret",
                "Telegram takes at most 256 of A-Z, a-z, 0-9, _ and -",
            ),
            (
                telegram.mode == Some(TelegramMode::Webhook)
                    && telegram.webhook_secret.is_none()
                    && self.public_url.is_none(),
                "telegram.mode",
                "a webhook needs public_url or domain, or telegram.webhook_secret if you register it yourself",
            ),
            (
                self.model.url.as_ref().is_some_and(|url| url.url().path().contains("/chat/completions")),
                "model.url",
                "give the base address, without /chat/completions",
            ),
            (
                self.svc.network.as_deref().is_some_and(|name| {
                    !url_safe(name) || name.starts_with('-') || matches!(name, "host" | "none")
                }),
                "svc.network",
                "give a network's name; `host` would open services on every interface, and `none` cut them off",
            ),
            (
                self.community.join == Join::Group && self.community.group.is_none(),
                "community.join",
                "set community.group too; add the bot to the group and send /id there to learn it",
            ),
            (
                self.community.group.is_some_and(|id| id >= 0),
                "community.group",
                "a group's id is negative; add the bot to the group and send /id there to learn it",
            ),
            (
                self.limits.dollars_per_day.get() > 0.0 && self.limits.cost(1, 1) == 0.0,
                "limits.dollars_per_day",
                "it needs the model's prices, in limits.input_price and limits.output_price",
            ),
            (
                self.embeddings.is_half_set(),
                "embeddings.model",
                "search by meaning needs embeddings.model, and embeddings.url unless model.url serves it",
            ),
            (
                self.voice.is_half_set(),
                "voice.model",
                "transcription needs voice.model, and voice.url unless model.url serves it",
            ),
            (
                self.model.context_tokens.get() < 3000,
                "model.context_tokens",
                "the prompt and a short conversation need at least 3000",
            ),
            (
                !self.leaves_room_in(self.model.context_tokens.get() as usize),
                self.prompt_texts()
                    .into_iter()
                    .max_by_key(|(_, bytes)| *bytes)
                    .map_or("persona.prompt", |(key, _)| key),
                "it is so long that it would push the conversation out of the prompt; shorten it to about four characters for each of model.context_tokens above 2,200, or raise that if the model holds more",
            ),
        ];
        checks.into_iter().find_map(|(wrong, key, fix)| wrong.then_some((key, fix)))
    }
}
