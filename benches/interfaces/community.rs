//! A made-up community of any size, brought in by `appliance import` from PostgreSQL.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::crowd::Crowd;
use crate::outside::ANSWER;
use crate::server::Server;

/// For each member, so 20 messages in all.
const RELAYS: usize = 2;
const EXCHANGES: usize = 9;

const SOURCE: &str = "
    DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    CREATE TABLE users (id uuid, telegram_id bigint, conversation_id uuid, display_name text,
                        created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now());
    CREATE TABLE user_profiles (user_id uuid, summary text, interests text[], looking_for text, last_summary_at timestamptz,
                                created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now());
    CREATE TABLE activity_log (id uuid, user_id uuid, display_name text, activity_type text, content text, created_at timestamptz);
    CREATE TABLE user_insights (id uuid, user_id uuid, insight text, source text, created_at timestamptz);
    CREATE TABLE messages (id uuid, sender_id uuid, recipient_id uuid, content text, delivered_at timestamptz, created_at timestamptz);
    CREATE FUNCTION u(bigint) RETURNS uuid RETURN md5($1::text)::uuid;";

/// What an import does not bring: the names that Telegram gives, conversations, and the rows behind each list of the console.
const HISTORY: &str = "
    UPDATE accounts SET name = 'Member ' || address;
    INSERT OR IGNORE INTO threads (member_id) SELECT id FROM members;
    WITH RECURSIVE turns (seq) AS (SELECT 0 UNION ALL SELECT seq + 1 FROM turns WHERE seq + 1 < :exchanges)
    INSERT INTO exchanges (member_id, seq, created_at, asked, answer)
    SELECT member_id, seq, published_at, summary, ':answer' FROM cards CROSS JOIN turns;
    INSERT INTO introductions (id, origin, stage, created_at, due_at)
    SELECT id, 'request', 'followed_up', joined_at, joined_at FROM members WHERE id % 2 = 0;
    INSERT INTO sides (introduction_id, member_id, other_id, is_first, was_shown, answer, agreed_at)
    SELECT id, id - side, id - 1 + side, side, 1, 1, created_at FROM introductions, (SELECT 0 AS side UNION SELECT 1);
    INSERT INTO reports (member_id, reported_id, reason, outcome, created_at)
    SELECT id, id - 1, 'Made up', iif(id % 100, 'dismissed', NULL), joined_at FROM members WHERE id % 10 = 0;
    INSERT INTO safety_events (member_id, subject, categories, created_at)
    SELECT id, 'message', json_array('S10'), joined_at FROM members WHERE id % 10 = 0;
    INSERT INTO jobs (kind, key, state, run_at, created_at, failures, error, payload)
    SELECT 'summarize', id, 'failed', joined_at, joined_at, 5, 'Made up', 'null' FROM members WHERE id % 20 = 0;
    INSERT OR REPLACE INTO participation (member_id, in_rounds, was_suggested) SELECT id, id % 10 = 0, 1 FROM members;";

/// Its members' Telegram ids run from 1 to `members`.
pub struct Community {
    pub server: Server,
    pub members: i64,
    pub import_took: Duration,
    pub crowd: Crowd,
    rng: fastrand::Rng,
}

impl Community {
    pub async fn with(members: i64, seed: u64) -> Result<Self> {
        let url =
            std::env::var("TEST_POSTGRES_URL").context("run this by benches/interfaces/run")? + "/postgres";
        let (source, link) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(link);
        source.batch_execute(SOURCE).await?;
        let (mut crowd, mut columns) = (Crowd::new(seed)?, <[Vec<String>; 4]>::default());
        for _ in 0..members {
            let card = crowd.card();
            let fields = [crowd.text(2, 2, 3000), card.summary, card.interests.join(","), card.looking_for];
            columns.iter_mut().zip(fields).for_each(|(column, field)| column.push(field));
        }
        let [names, summaries, interests, sought] = &columns;
        let add_users = "INSERT INTO users SELECT u(n), n, u(-n), name FROM unnest($1::text[]) WITH ORDINALITY t (name, n)";
        source.execute(add_users, &[names]).await?;
        let add_cards = "INSERT INTO user_profiles SELECT u(n), a, string_to_array(b, ','), c
                         FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY t (a, b, c, n)";
        source.execute(add_cards, &[summaries, interests, sought]).await?;
        let add_relays = format!(
            "INSERT INTO messages SELECT gen_random_uuid(), u(n), u((n + step) % {members} + 1), a, now(), now()
             FROM unnest($1::text[]) WITH ORDINALITY t (a, n), generate_series(1, {RELAYS}) step"
        );
        source.execute(&add_relays, &[summaries]).await?;

        let (server, began) = (Server::new().await?, Instant::now());
        let report =
            server.json(&["import", "socialagent", "--from", &format!("{url}?sslmode=disable")]).await?;
        let import_took = began.elapsed();
        ensure!(report["messages"]["added"] == members * RELAYS as i64, "the import lost some: {report}");
        let history =
            HISTORY.replace(":exchanges", &EXCHANGES.to_string()).replace(":answer", &ANSWER.repeat(2));
        server
            .database()?
            .execute_batch(&format!("BEGIN; {history} COMMIT; PRAGMA wal_checkpoint(TRUNCATE);"))?;
        Ok(Self { server, members, import_took, crowd, rng: fastrand::Rng::with_seed(seed) })
    }

    /// Some members' Telegram ids, all different.
    pub fn some(&mut self, count: usize) -> Vec<i64> {
        self.rng.choose_multiple((1..=self.members as usize).map(|id| id as i64), count)
    }

    /// Some members' Telegram ids, and for each the handle of someone whom they have not met.
    pub fn strangers(&mut self, count: usize) -> Result<(Vec<i64>, Vec<String>)> {
        let (members, database) = (self.some(count), self.server.database()?);
        let find = "SELECT handle FROM identities, accounts WHERE address = ? AND channel = 'telegram'
                    AND id = (member_id + ?) % ? + 1";
        let mut handles = Vec::new();
        for member in &members {
            let place = (member.to_string(), self.rng.i64(2..self.members / 2 - 1), self.members);
            handles.push(database.query_row(find, place, |row| row.get(0))?);
        }
        Ok((members, handles))
    }
}
