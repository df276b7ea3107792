//! Every setting, with its type and default. `docs/configuration.md` says what each one does.

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use super::times::{Weekly, Zone};
use super::values::{Dollars, Domain, Listen, Secret, WebUrl};
use crate::wording::Wording;

/// Variables read besides each key's own `APPLIANCE_…` name.
pub const ALIASES: &[(&str, &str)] = &[
    ("LISTEN_ADDR", "listen"),
    ("TELEGRAM_BOT_TOKEN", "telegram.token"),
    ("TELEGRAM_WEBHOOK_SECRET", "telegram.webhook_secret"),
    ("TELEGRAM_API_URL", "telegram.api_url"),
    ("OPENAI_BASE_URL", "model.url"),
    ("OPENAI_API_KEY", "model.key"),
    ("HARNESS_URL", "harness.url"),
    ("MCP_SERVER_URL", "mcp.url"),
    ("SAFETY_SCREENER_URL", "safety.url"),
    ("HARNESSED_NET", "svc.network"),
    ("SOCIALAGENT_SYSTEM_PROMPT", "persona.prompt"),
];

const OPENAI_HOST: &str = "api.openai.com";
const OPENAI_MODEL: &str = "gpt-6-luna";
const OPENAI_EMBEDDINGS: &str = "text-embedding-3-small";

/// Declares a group of settings, so that each one's default stands beside its type.
macro_rules! section {
    ($name:ident { $($field:ident: $kind:ty $(= $default:expr)?),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
        #[serde(default)]
        pub struct $name { $(pub $field: $kind,)* }

        #[allow(clippy::derivable_impls, reason = "only some sections are")]
        impl Default for $name {
            fn default() -> Self {
                Self { $($field: section!(@or $($default)?),)* }
            }
        }
    };
    (@or $default:expr) => { $default };
    (@or) => { Default::default() };
}

macro_rules! positive {
    ($number:literal) => {
        const { std::num::NonZero::new($number).unwrap() }
    };
}

section!(Settings {
    data_dir: PathBuf = platform_data_dir("appliance"),
    listen: Listen = Listen(([127, 0, 0, 1], 8081).into()),
    public_url: Option<WebUrl>,
    domain: Option<Domain>,
    acme: Acme,
    tls: Tls,
    shutdown_seconds: u16 = 8,
    catalog_dir: PathBuf = "catalog".into(),
    wording_dir: Option<PathBuf>,
    stack: Option<String>,
    svc: Svc,
    agents: Agents,
    log: Log,
    telegram: Telegram,
    model: Model,
    embeddings: SideModel,
    voice: SideModel,
    harness: Harness,
    mcp: Mcp,
    safety: Safety,
    persona: Persona,
    summarizer: Summarizer,
    community: Community,
    rounds: Rounds,
    limits: Limits,
    backup: Backup,
    metrics: Metrics,
});

section!(Acme {
    url: WebUrl = WebUrl::fixed("https://acme-v02.api.letsencrypt.org/directory"),
    email: Option<String>,
    ca_file: Option<PathBuf>,
});

section!(Tls { certificate: Option<PathBuf>, key: Option<PathBuf> });

section!(Log { level: LogLevel = LogLevel::Info, format: LogFormat = LogFormat::Text });

section!(Telegram {
    token: Option<Secret>,
    webhook_secret: Option<Secret>,
    mode: Option<TelegramMode>,
    api_url: WebUrl = WebUrl::fixed("https://api.telegram.org"),
    pace: bool = true,
    drafts: bool = true,
    timeout_seconds: NonZeroU16 = positive!(30),
});

section!(Model {
    url: Option<WebUrl>,
    key: Option<Secret>,
    name: Option<String>,
    mode: Mode = Mode::Auto,
    context_tokens: NonZeroU32 = positive!(12_000),
    reply_tokens: NonZeroU32 = positive!(4096),
    max_steps: NonZeroU16 = positive!(8),
    concurrency: NonZeroU16 = positive!(64),
    silence_seconds: NonZeroU16 = positive!(120),
    turn_seconds: NonZeroU16 = positive!(300),
});

section!(SideModel { url: Option<WebUrl>, key: Option<Secret>, model: Option<String> });

section!(Harness { url: Option<WebUrl>, key: Option<Secret> });

section!(Mcp {
    listen: Listen = Listen(([127, 0, 0, 1], 8082).into()),
    url: Option<WebUrl>,
    public_url: Option<WebUrl>,
});

section!(Safety {
    url: Option<WebUrl>,
    model: Option<String>,
    key: Option<Secret>,
    allow: Option<String> = Some("S6".into()),
    replies: bool,
    on_outage: OnOutage = OnOutage::Wait,
    wait_seconds: u32 = 600,
    timeout_seconds: NonZeroU16 = positive!(30),
});

section!(Svc {
    runtime: Option<RuntimeKind>,
    network: Option<String>,
    scan: Option<String>,
    state_dir: PathBuf = platform_data_dir("appliance-svc"),
    health_seconds: NonZeroU16 = positive!(60),
    probe_seconds: NonZeroU16 = positive!(15),
    tool_seconds: NonZeroU16 = positive!(20),
});

section!(Agents { inbox_limit: NonZeroU32 = positive!(10_000), megabytes_per_day: u32 = 50 });

section!(Persona {
    prompt: Option<String>,
});

section!(Summarizer { quiet_seconds: u32 = 30 });

section!(Community {
    name: Option<String>,
    purpose: Option<String>,
    questions: Option<String>,
    language: String = "en".into(),
    time_zone: Zone,
    consent: Consent = Consent::Ask,
    join: Join = Join::Open,
    group: Option<i64>,
    suggestions: bool = true,
    retention_days: u16,
});

section!(Rounds { schedule: Option<Weekly>, every_weeks: NonZeroU16 = positive!(1) });

section!(Limits {
    member_messages_per_minute: u32 = 20,
    member_tokens_per_day: u64 = 300_000,
    tokens_per_day: u64 = 5_000_000,
    dollars_per_day: Dollars,
    input_price: Dollars,
    output_price: Dollars,
});

section!(Backup { daily: bool = true, keep_days: NonZeroU16 = positive!(7), copy_command: Option<String> });

section!(Metrics { token: Option<Secret> });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TelegramMode {
    Webhook,
    Polling,
}

/// How the model gets things done in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Guided on Ollama and llama.cpp, and for a model that keeps inventing. Otherwise tools.
    Auto,
    /// It calls tools as it sees fit.
    Tools,
    /// It picks an action under a schema, and the Connector does the rest.
    Guided,
}

/// Whether text that a model wrote needs its member's tap before anyone else sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Consent {
    Ask,
    Auto,
}

/// Who may become a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    Open,
    Invite,
    Group,
}

/// What happens to text while the screener gives no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OnOutage {
    Wait,
    Allow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    Podman,
    Docker,
}

impl RuntimeKind {
    pub fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }
}

impl Limits {
    /// What so many tokens cost. The prices are for a million.
    pub fn cost(&self, prompt_tokens: i64, completion_tokens: i64) -> f64 {
        (prompt_tokens as f64 * self.input_price.get() + completion_tokens as f64 * self.output_price.get())
            / 1e6
    }
}

impl Community {
    /// The onboarding questions, which stand one to a line or between bars.
    pub fn questions(&self) -> Vec<&str> {
        let all = self.questions.as_deref().unwrap_or_default().split(['\n', '|']);
        all.map(str::trim).filter(|question| !question.is_empty()).collect()
    }
}

impl SideModel {
    /// Its address and its model's name, unless it is off.
    pub fn active(&self) -> Option<(&WebUrl, &str)> {
        self.url.as_ref().zip(self.model.as_deref()).filter(|_| !self.is_off())
    }

    /// Takes the chat model's address if it has none. The key goes only to the server that it was given for.
    fn follow(&mut self, chat: &Model) {
        if self.model.is_some() && self.url.is_none() {
            self.url.clone_from(&chat.url);
        }
        let origin = |url: &Option<WebUrl>| url.as_ref().map(|url| url.url().origin());
        if self.key.is_none() && self.url.is_some() && origin(&self.url) == origin(&chat.url) {
            self.key.clone_from(&chat.key);
        }
    }

    pub(super) fn is_half_set(&self) -> bool {
        self.url.is_some() != self.model.is_some() && !self.is_off()
    }

    fn is_off(&self) -> bool {
        self.model.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("off"))
    }
}

impl Mcp {
    /// Where a client on this machine finds a listener on `address`.
    pub fn local_url(mut address: SocketAddr) -> WebUrl {
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        WebUrl::fixed(&format!("http://{}/mcp", SocketAddr::new(address.ip(), address.port())))
    }
}

impl Settings {
    /// Where a browser finds the pages, given the address that is listened on. It has no final slash.
    pub fn base_url(&self, listening: SocketAddr) -> String {
        let url = self.public_url.as_ref().map_or_else(
            || Mcp::local_url(listening).url().origin().ascii_serialization(),
            ToString::to_string,
        );
        url.trim_end_matches('/').into()
    }

    /// Reads the operator's wording.
    pub fn wording(&self) -> anyhow::Result<Wording> {
        Wording::load(self.wording_dir.as_deref(), &self.community.language)
    }

    /// The settings that name a file, by key.
    pub(super) fn files(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let Self { acme, tls, .. } = self;
        [
            ("acme.ca_file", &mut acme.ca_file),
            ("tls.certificate", &mut tls.certificate),
            ("tls.key", &mut tls.key),
        ]
        .into_iter()
        .filter_map(|(key, path)| Some((key, path.as_mut()?)))
    }

    /// Fills in the defaults that depend on other settings.
    pub(super) fn derive_defaults(&mut self, is_listen_set: bool) {
        for folder in [&mut self.data_dir, &mut self.catalog_dir, &mut self.svc.state_dir]
            .into_iter()
            .chain(&mut self.wording_dir)
        {
            *folder = from_home(folder);
        }
        if let Some(domain) = &self.domain {
            self.public_url.get_or_insert_with(|| WebUrl::fixed(&format!("https://{}", domain.as_str())));
            if !is_listen_set {
                self.listen = Listen(([0, 0, 0, 0], 443).into());
            }
        }
        let reachable = self.telegram.webhook_secret.is_some() || self.public_url.is_some();
        self.telegram.mode.get_or_insert(if reachable {
            TelegramMode::Webhook
        } else {
            TelegramMode::Polling
        });

        // With port 0 the address is known only once it is bound.
        if self.mcp.listen.0.port() != 0 {
            self.mcp.url.get_or_insert_with(|| Mcp::local_url(self.mcp.listen.0));
        }
        // harnessd has a provider and a default model of its own.
        if self.harness.url.is_none() {
            self.derive_model();
        }
        for side in [&mut self.embeddings, &mut self.voice] {
            side.follow(&self.model);
        }
    }

    fn derive_model(&mut self) {
        let model = &mut self.model;
        if model.key.is_some() && model.url.is_none() {
            model.url = Some(WebUrl::fixed(&format!("https://{OPENAI_HOST}/v1")));
        }
        if model.url.as_ref().and_then(|url| url.url().host_str()) == Some(OPENAI_HOST) {
            model.name.get_or_insert_with(|| OPENAI_MODEL.into());
            if self.embeddings.url.is_none() {
                self.embeddings.model.get_or_insert_with(|| OPENAI_EMBEDDINGS.into());
            }
        }
    }

    /// Takes from `running` what only start-up reads, and says whether any of it differed.
    pub(super) fn keep_fixed(&mut self, running: &Self) -> bool {
        let wanted = self.clone();
        self.data_dir.clone_from(&running.data_dir);
        self.listen = running.listen;
        self.public_url.clone_from(&running.public_url);
        self.domain.clone_from(&running.domain);
        self.acme.clone_from(&running.acme);
        self.tls.clone_from(&running.tls);
        self.log.clone_from(&running.log);
        self.catalog_dir.clone_from(&running.catalog_dir);
        self.stack.clone_from(&running.stack);
        self.svc.clone_from(&running.svc);
        self.mcp.clone_from(&running.mcp);
        self.model.concurrency = running.model.concurrency;
        *self != wanted
    }
}

fn platform_data_dir(name: &str) -> PathBuf {
    etcetera::base_strategy::choose_native_strategy()
        .map_or_else(|_| name.into(), |dirs| dirs.data_dir().join(name))
}

/// Expands `~/`, which no shell has done for a path in a file.
pub(super) fn from_home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)))
        .unwrap_or_else(|| path.into())
}
