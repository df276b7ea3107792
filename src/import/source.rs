//! Reads socialagent's tables. It never writes to them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::clock::Millis;
use crate::config::is_loopback;
use crate::engine::history::Thread;

/// Ids are the source's own, as text.
pub enum Record {
    User {
        id: String,
        address: i64,
        conversation: String,
        name: String,
        at: Millis,
    },
    Profile {
        user: String,
        summary: String,
        interests: Vec<String>,
        looking_for: String,
        at: Millis,
    },
    Insight {
        id: String,
        user: String,
        insight: String,
        at: Millis,
    },
    Activity {
        id: String,
        user: String,
        kind: String,
        content: String,
        at: Millis,
    },
    Message {
        id: String,
        sender: String,
        recipient: String,
        text: String,
        at: Millis,
        delivered_at: Option<Millis>,
    },
    Transcript {
        user: String,
        thread: Option<Thread>,
    },
}

impl Record {
    /// The source's ids of those whom it is about, unless it is a user itself.
    pub fn users(&self) -> Vec<&str> {
        match self {
            Self::User { .. } => Vec::new(),
            Self::Profile { user, .. }
            | Self::Insight { user, .. }
            | Self::Activity { user, .. }
            | Self::Transcript { user, .. } => vec![user],
            Self::Message { sender, recipient, .. } => vec![sender, recipient],
        }
    }
}

type Reader = fn(&Row) -> Result<Record, tokio_postgres::Error>;

/// Users come first, since the rest refer to them. The oldest come first, which keeps every order.
const TABLES: [(&str, Reader); 5] = [
    ("SELECT id::text, telegram_id::bigint, conversation_id::text, coalesce(display_name, ''), created_at FROM users ORDER BY created_at, id", |row| {
        Ok(Record::User { id: row.try_get(0)?, address: row.try_get(1)?, conversation: row.try_get(2)?, name: row.try_get(3)?, at: millis(row.try_get(4)?) })
    }),
    (
        "SELECT user_id::text, coalesce(summary, ''), array_remove(coalesce(interests, '{}'), NULL), coalesce(looking_for, ''),
                coalesce(updated_at, created_at)
         FROM user_profiles",
        |row| Ok(Record::Profile { user: row.try_get(0)?, summary: row.try_get(1)?, interests: row.try_get(2)?, looking_for: row.try_get(3)?, at: millis(row.try_get(4)?) }),
    ),
    ("SELECT id::text, user_id::text, insight, created_at FROM user_insights ORDER BY created_at, id", |row| {
        Ok(Record::Insight { id: row.try_get(0)?, user: row.try_get(1)?, insight: row.try_get(2)?, at: millis(row.try_get(3)?) })
    }),
    ("SELECT id::text, user_id::text, activity_type, coalesce(content, ''), created_at FROM activity_log ORDER BY created_at, id", |row| {
        Ok(Record::Activity { id: row.try_get(0)?, user: row.try_get(1)?, kind: row.try_get(2)?, content: row.try_get(3)?, at: millis(row.try_get(4)?) })
    }),
    ("SELECT id::text, sender_id::text, recipient_id::text, content, created_at, delivered_at FROM messages ORDER BY created_at, id", |row| {
        let (at, delivered_at) = (millis(row.try_get(4)?), row.try_get::<_, Option<_>>(5)?.map(millis));
        Ok(Record::Message { id: row.try_get(0)?, sender: row.try_get(1)?, recipient: row.try_get(2)?, text: row.try_get(3)?, at, delivered_at })
    }),
];

pub struct Source(Client);

impl Source {
    /// Connects, and holds one snapshot from here on.
    pub async fn connect(url: &str) -> Result<Self> {
        // Whenever TLS is used the certificate is checked in full. The library's own error may quote a password.
        let url = url
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url.parse().map_err(|_| {
            anyhow!(
                "expected a database address such as postgres://user:password@host:5432/name?sslmode=disable"
            )
        })?;
        config.connect_timeout(Duration::from_secs(10));
        let is_local =
            config.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(name) if !is_loopback(name)));
        let client = match config.get_ssl_mode() {
            mode if mode == SslMode::Disable || (mode == SslMode::Prefer && is_local) => {
                config.connect(NoTls).await.map(|(client, link)| (client, tokio::spawn(link)))
            }
            _ => {
                let (tls, _) = MakeRustlsConnect::with_native_certs()
                    .map_err(|_| anyhow!("found no certificates to trust; name some with SSL_CERT_FILE"))?;
                config.connect(tls).await.map(|(client, link)| (client, tokio::spawn(link)))
            }
        };
        let (client, _) = client.map_err(|error| {
            let error = anyhow::Error::new(error);
            let advice = if format!("{error:#}").contains("certificate") {
                " (to trust its certificate, name it in SSL_CERT_FILE)"
            } else {
                ""
            };
            error.context(format!("connect to PostgreSQL{advice}"))
        })?;
        client
            .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await
            .context("read from PostgreSQL")?;
        Ok(Self(client))
    }

    /// How many rows there are in all, and how many users.
    pub async fn count(&self) -> Result<(u64, u64)> {
        let counts = "SELECT count(*), (SELECT count(*) FROM user_profiles) + (SELECT count(*) FROM user_insights)
                             + (SELECT count(*) FROM activity_log) + (SELECT count(*) FROM messages) FROM users";
        let row = self
            .0
            .query_one(counts, &[])
            .await
            .context("cannot read socialagent's five tables in that database")?;
        let [users, others] = [0, 1].map(|column| row.get::<_, i64>(column).unsigned_abs());
        Ok((users + others, users))
    }

    pub fn records(&self) -> impl Stream<Item = Result<Record>> {
        futures_util::stream::iter(TABLES).flat_map(|(query, read)| self.rows(query, read))
    }

    /// Each user's id and their conversation's.
    pub fn conversations(&self) -> impl Stream<Item = Result<(String, String)>> {
        self.rows("SELECT id::text, conversation_id::text FROM users", |row| {
            Ok((row.try_get(0)?, row.try_get(1)?))
        })
    }

    fn rows<T>(
        &self,
        query: &'static str,
        read: fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> impl Stream<Item = Result<T>> {
        let table =
            query.split("FROM ").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap_or_default();
        let rows = self.0.query_raw(query, [""; 0]).try_flatten_stream();
        rows.and_then(move |row| std::future::ready(read(&row)))
            .map(move |row| row.with_context(|| format!("read the table {table}")))
    }
}

fn millis(time: std::time::SystemTime) -> Millis {
    jiff::Timestamp::try_from(time).map_or(0, |time| time.as_millisecond())
}
