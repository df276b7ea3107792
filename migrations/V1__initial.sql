-- Times are milliseconds since the Unix epoch. Each group of tables belongs to the module named above it.

-- store

CREATE TABLE instance (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- How often something happened on a UTC day, and the sum of its sizes. No row is about anyone.
CREATE TABLE tallies (
    day   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    count INTEGER NOT NULL,
    total INTEGER NOT NULL,
    PRIMARY KEY (day, name)
) STRICT, WITHOUT ROWID;

-- jobs

CREATE TABLE jobs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    kind       TEXT NOT NULL,
    key        TEXT NOT NULL,
    state      TEXT NOT NULL CHECK (state = 'ready' OR state = 'waiting' OR state = 'failed'),
    run_at     INTEGER NOT NULL, -- for a failed job, when it failed
    created_at INTEGER NOT NULL,
    failures   INTEGER NOT NULL DEFAULT 0,
    error      TEXT,
    payload    TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_line ON jobs (kind, key, state);
CREATE INDEX jobs_due ON jobs (kind, run_at) WHERE state = 'ready';
CREATE INDEX jobs_failed ON jobs (run_at) WHERE state = 'failed';
CREATE INDEX jobs_in_trouble ON jobs (id) WHERE failures > 0;

-- community

-- Anyone who can be addressed. Records name this id, which is never reused.
CREATE TABLE identities (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    kind       TEXT NOT NULL CHECK (kind IN ('member', 'agent')),
    uid        TEXT NOT NULL UNIQUE,
    handle     TEXT NOT NULL UNIQUE,
    principal  TEXT,
    is_removed INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL
) STRICT;

-- Every handle ever held, so that none passes to someone else. An erased member's are kept as fingerprints.
CREATE TABLE handles (
    handle      TEXT PRIMARY KEY,
    identity_id INTEGER NOT NULL REFERENCES identities
) STRICT, WITHOUT ROWID;
CREATE INDEX handles_by_identity ON handles (identity_id);

CREATE TABLE members (
    id             INTEGER PRIMARY KEY REFERENCES identities,
    uid            TEXT NOT NULL UNIQUE, -- random: what outside systems know the member by
    name           TEXT NOT NULL,        -- as other members see it
    name_key       TEXT,                 -- without case and accents
    first_name_key TEXT,
    unchecked_name TEXT,                 -- replaces `name` once the screener has passed it
    language       TEXT,
    joined_at      INTEGER NOT NULL,
    standing       TEXT NOT NULL DEFAULT 'member', -- or 'lapsed' on leaving the group, or 'banned'
    is_invited     INTEGER NOT NULL DEFAULT 0,     -- and so need not be in the group
    web_invite_id  INTEGER,                        -- the invite by which they joined on the web
    is_organiser   INTEGER NOT NULL DEFAULT 0,
    checked_at     INTEGER NOT NULL DEFAULT 0      -- when they were last seen in the group
) STRICT;
CREATE INDEX members_organising ON members (id) WHERE is_organiser;
CREATE INDEX members_by_name ON members (name_key);
CREATE INDEX members_by_first_name ON members (first_name_key);

CREATE TABLE accounts (
    channel   TEXT NOT NULL,
    address   TEXT NOT NULL,
    member_id INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    name      TEXT NOT NULL, -- as the channel last gave it
    username  TEXT,
    reachable INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (channel, address)
) STRICT, WITHOUT ROWID;
CREATE INDEX accounts_by_member ON accounts (member_id);
CREATE INDEX accounts_unreachable ON accounts (member_id) WHERE NOT reachable;

-- What lets a browser in, as its SHA-256. One without a member is the operator's.
CREATE TABLE keys (
    hash       BLOB PRIMARY KEY,
    purpose    TEXT NOT NULL, -- 'session', or once only, 'sign_in' or 'link'
    member_id  INTEGER REFERENCES members ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_member ON keys (member_id, purpose, expires_at);

-- Private to its member: what the web chat shows them.
CREATE TABLE chat_lines (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    created_at INTEGER NOT NULL,
    fades_at   INTEGER, -- for one that holds a secret
    carries    INTEGER, -- its inbox entry
    line       TEXT NOT NULL
) STRICT;
CREATE INDEX chat_lines_by_member ON chat_lines (member_id);
CREATE INDEX chat_lines_fading ON chat_lines (fades_at) WHERE fades_at IS NOT NULL;
CREATE UNIQUE INDEX chat_lines_carrying ON chat_lines (carries) WHERE carries IS NOT NULL;

CREATE TABLE blocks (
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    blocked_id INTEGER NOT NULL REFERENCES identities,
    PRIMARY KEY (member_id, blocked_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX blocks_by_blocked ON blocks (blocked_id);

-- The accounts of erased members, so that erasure undoes no block, report, ban or daily limit.
CREATE TABLE departed (
    fingerprint TEXT PRIMARY KEY,
    identity_id INTEGER NOT NULL REFERENCES identities,
    is_banned   INTEGER NOT NULL,
    expires_at  INTEGER -- NULL if they were blocked, reported or banned
) STRICT, WITHOUT ROWID;

CREATE TABLE invites (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    hash         BLOB NOT NULL UNIQUE,
    is_organiser INTEGER NOT NULL,
    most_uses    INTEGER,
    uses         INTEGER NOT NULL DEFAULT 0,
    expires_at   INTEGER,
    is_operators INTEGER NOT NULL DEFAULT 0, -- whoever opens it is the operator
    is_off_web   INTEGER NOT NULL DEFAULT 0, -- someone who came by it on the web was banned
    issuer_id    INTEGER REFERENCES members ON DELETE CASCADE
) STRICT;

CREATE TRIGGER organiser_removed AFTER UPDATE OF is_organiser ON members WHEN NOT new.is_organiser BEGIN
    DELETE FROM invites WHERE issuer_id = new.id;
END;

CREATE TABLE reports (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    member_id   INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    reported_id INTEGER NOT NULL REFERENCES identities,
    reason      TEXT NOT NULL,
    outcome     TEXT, -- 'banned' or 'dismissed'
    created_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX reports_by_member ON reports (member_id);
CREATE INDEX reports_by_reported ON reports (reported_id);
CREATE INDEX reports_open ON reports (id) WHERE outcome IS NULL;

-- Private to its member.
CREATE TABLE memories (
    member_id        INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    profile          TEXT,
    turns            INTEGER NOT NULL DEFAULT 0,
    summarized_turns INTEGER NOT NULL DEFAULT 0,
    offered          TEXT, -- the profile last offered as a card
    offered_at       INTEGER NOT NULL DEFAULT 0,
    hidden           INTEGER NOT NULL DEFAULT 0,
    times_hidden     INTEGER NOT NULL DEFAULT 0,
    hidden_card      TEXT  -- their own words, while they are hidden
) STRICT;

-- Private to its member.
CREATE TABLE insights (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    insight    TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (member_id, insight)
) STRICT;

-- Public.
CREATE TABLE cards (
    member_id    INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    summary      TEXT NOT NULL,
    interests    TEXT NOT NULL,
    looking_for  TEXT NOT NULL,
    typed        INTEGER NOT NULL, -- the member wrote it, so no summary replaces it unasked
    created_at   INTEGER NOT NULL,
    published_at INTEGER NOT NULL
) STRICT;
CREATE INDEX cards_by_time ON cards (published_at);

-- Text that waits for its owner's tap.
CREATE TABLE proposals (
    token      TEXT PRIMARY KEY,
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    subject    TEXT, -- NULL once answered
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX proposals_by_member ON proposals (member_id, kind);

-- Private to its member: socialagent's log of when they chatted.
CREATE TABLE activity (
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    content    TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX activity_by_member ON activity (member_id);

-- A member's own token for MCP, as its SHA-256.
CREATE TABLE personal_tokens (
    member_id INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    hash      BLOB NOT NULL UNIQUE
) STRICT;

-- Kept by triggers, because counting rows takes longer as a community grows.
CREATE TABLE totals (
    members INTEGER NOT NULL,
    cards   INTEGER NOT NULL,
    posts   INTEGER NOT NULL
) STRICT;
INSERT INTO totals VALUES (0, 0, 0);

CREATE TRIGGER member_added AFTER INSERT ON members BEGIN
    UPDATE totals SET members = members + 1;
END;
CREATE TRIGGER member_removed AFTER DELETE ON members BEGIN
    UPDATE totals SET members = members - 1;
END;

CREATE TRIGGER card_added AFTER INSERT ON cards BEGIN
    UPDATE totals SET cards = cards + 1;
END;
CREATE TRIGGER card_removed AFTER DELETE ON cards BEGIN
    UPDATE totals SET cards = cards - 1;
END;

-- messaging

-- A set of identities is a conversation; `party_ids` lists them in ascending order.
CREATE TABLE conversations (
    id        INTEGER PRIMARY KEY,
    party_ids TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE parties (
    identity_id     INTEGER NOT NULL REFERENCES identities,
    conversation_id INTEGER NOT NULL REFERENCES conversations,
    PRIMARY KEY (identity_id, conversation_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX parties_by_conversation ON parties (conversation_id);

CREATE TABLE posts (
    id                  INTEGER PRIMARY KEY,
    conversation_id     INTEGER NOT NULL REFERENCES conversations,
    seq                 INTEGER NOT NULL,
    uid                 BLOB NOT NULL,
    author_id           INTEGER NOT NULL REFERENCES identities,
    answers_id          INTEGER, -- the collective that it answers
    created_at          INTEGER NOT NULL,
    content_hash        BLOB NOT NULL,
    record_hash         BLOB NOT NULL,
    author_signature    BLOB NOT NULL,
    appliance_signature BLOB NOT NULL,
    salt                BLOB, -- NULL once erased, like the content
    content             TEXT, -- a canonical JSON array of parts
    UNIQUE (conversation_id, seq)
) STRICT;
CREATE INDEX posts_by_author ON posts (author_id, created_at);

CREATE TRIGGER post_added AFTER INSERT ON posts BEGIN
    UPDATE totals SET posts = posts + 1;
END;

CREATE TABLE inbox (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    recipient_id  INTEGER NOT NULL REFERENCES identities,
    post_id       INTEGER REFERENCES posts,
    collective_id INTEGER, -- the collective that it asks the recipient to answer
    secret        BLOB NOT NULL,
    created_at    INTEGER NOT NULL,
    delivered_at  INTEGER, -- for an agent, when it acknowledged
    item          TEXT,    -- NULL where the post says it all
    guidance      TEXT
) STRICT;
CREATE INDEX inbox_by_recipient ON inbox (recipient_id, delivered_at);
CREATE INDEX inbox_by_post ON inbox (post_id);

-- What a reply to a message in a chat answers.
CREATE TABLE reply_targets (
    channel    TEXT NOT NULL,
    address    TEXT NOT NULL,
    receipt    TEXT NOT NULL,
    target     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (channel, address, receipt)
) STRICT, WITHOUT ROWID;

CREATE TABLE endpoints (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL UNIQUE,
    identity_id  INTEGER UNIQUE REFERENCES identities, -- NULL until it is registered
    pending      INTEGER NOT NULL DEFAULT 0,
    sent_day     INTEGER NOT NULL DEFAULT 0,
    sent_bytes   INTEGER NOT NULL DEFAULT 0, -- on that day
    owner_hash   BLOB,
    runtime_hash BLOB,
    port         INTEGER,
    registration TEXT,
    policy       TEXT NOT NULL
) STRICT;

CREATE TRIGGER item_filed AFTER INSERT ON inbox BEGIN
    UPDATE endpoints SET pending = pending + 1 WHERE identity_id = new.recipient_id;
END;
CREATE TRIGGER item_delivered AFTER UPDATE OF delivered_at ON inbox WHEN old.delivered_at IS NULL BEGIN
    UPDATE endpoints SET pending = pending - 1 WHERE identity_id = new.recipient_id;
END;

CREATE TABLE firewall_log (
    id          INTEGER PRIMARY KEY,
    endpoint_id INTEGER NOT NULL REFERENCES endpoints ON DELETE CASCADE,
    kind        TEXT NOT NULL,
    entry       TEXT NOT NULL
) STRICT;
CREATE INDEX firewall_log_by_endpoint ON firewall_log (endpoint_id, kind);

-- The results of sends that had an idempotency key.
CREATE TABLE sends (
    agent_id     INTEGER NOT NULL REFERENCES identities,
    key          TEXT NOT NULL,
    request_hash BLOB NOT NULL,
    result       TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    PRIMARY KEY (agent_id, key)
) STRICT;

CREATE TABLE collectives (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    requester_id INTEGER NOT NULL REFERENCES identities,
    deadline_at  INTEGER NOT NULL,
    is_closed    INTEGER NOT NULL DEFAULT 0,
    question     TEXT NOT NULL
) STRICT;

-- One member's part in a collective.
CREATE TABLE asks (
    collective_id   INTEGER NOT NULL REFERENCES collectives ON DELETE CASCADE,
    member_id       INTEGER NOT NULL REFERENCES identities,
    conversation_id INTEGER REFERENCES conversations, -- NULL if they could not be asked
    record_hash     TEXT,
    outcome         TEXT,
    draft           TEXT, -- a person's answers so far
    PRIMARY KEY (collective_id, member_id)
) STRICT;
CREATE INDEX asks_by_member ON asks (member_id, conversation_id);

-- matching

CREATE TABLE participation (
    member_id     INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    is_paused     INTEGER NOT NULL DEFAULT 0,
    in_rounds     INTEGER,                    -- NULL until they have been asked
    heard_at      INTEGER NOT NULL DEFAULT 0, -- when they last answered an introduction, or asked for more
    was_left_out  INTEGER NOT NULL DEFAULT 0, -- of the last round
    was_suggested INTEGER NOT NULL DEFAULT 0, -- a first match
    wish_told_at  INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE rounds (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    held_at INTEGER NOT NULL,
    pairs   INTEGER NOT NULL,
    made    INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE introductions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    origin     TEXT NOT NULL, -- 'request', 'suggestion', 'wish' or 'round'
    round_id   INTEGER REFERENCES rounds,
    stage      TEXT NOT NULL, -- 'planned', 'open', then 'expired', or 'made' and 'followed_up'
    created_at INTEGER NOT NULL,
    due_at     INTEGER NOT NULL -- when its stage ends
) STRICT;
CREATE INDEX introductions_made ON introductions (id) WHERE stage IN ('made', 'followed_up');

CREATE TRIGGER introduction_made AFTER UPDATE OF stage ON introductions WHEN new.stage = 'made' BEGIN
    UPDATE rounds SET made = made + 1 WHERE id = new.round_id;
END;

-- One member's half of an introduction. The other never sees it.
CREATE TABLE sides (
    introduction_id INTEGER NOT NULL REFERENCES introductions ON DELETE CASCADE,
    member_id       INTEGER NOT NULL REFERENCES members,
    other_id        INTEGER NOT NULL,
    is_first        INTEGER NOT NULL, -- it began with them
    was_shown       INTEGER NOT NULL DEFAULT 0,
    answer          INTEGER,
    agreed_at       INTEGER, -- stays if they withdraw
    shares_username INTEGER NOT NULL DEFAULT 0,
    has_met         INTEGER,
    PRIMARY KEY (introduction_id, member_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX sides_by_member ON sides (member_id, other_id);

-- Private to its member: whom they want to hear of.
CREATE TABLE wishes (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    wish       TEXT NOT NULL,
    topic      TEXT,    -- one stem that a card needs to meet it by words
    matched_id INTEGER, -- whose card met it, until its member has been told
    created_at INTEGER NOT NULL,
    UNIQUE (member_id, wish)
) STRICT;
CREATE INDEX wishes_by_topic ON wishes (topic);

-- engine

-- The model sees `digest`, then the exchanges from `first_seq` on.
CREATE TABLE threads (
    member_id INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    first_seq INTEGER NOT NULL DEFAULT 0,
    digest    TEXT,
    remote    TEXT -- how harnessd knows this conversation
) STRICT;

-- One row per turn, so trimming can never part a tool call from its result.
CREATE TABLE exchanges (
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    seq        INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    asked      TEXT NOT NULL,
    answer     TEXT NOT NULL,
    work       TEXT, -- the tool calls and results in between
    echo       TEXT, -- what the provider wants back with the answer
    PRIMARY KEY (member_id, seq)
) STRICT, WITHOUT ROWID;

-- The conversations that harnessd may hold for a member.
CREATE TABLE remote_conversations (
    member_id INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    id        TEXT NOT NULL,
    PRIMARY KEY (member_id, id)
) STRICT, WITHOUT ROWID;

-- safety

-- What was blocked, but never its text.
CREATE TABLE safety_events (
    id         INTEGER PRIMARY KEY,
    member_id  INTEGER NOT NULL REFERENCES identities,
    subject    TEXT NOT NULL,
    categories TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX safety_events_by_member ON safety_events (member_id);

-- connector

-- What a turn's tools have done already. It goes when the turn's job does.
CREATE TABLE tool_results (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    call   TEXT NOT NULL,
    result TEXT NOT NULL,
    inherited INTEGER NOT NULL DEFAULT 0, -- from an earlier run, which the present one knows nothing of
    PRIMARY KEY (job_id, call)
) STRICT;

-- What a harnessd run calls the tools with, as its SHA-256.
CREATE TABLE run_tokens (
    hash      BLOB PRIMARY KEY,
    job_id    INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    member_id INTEGER NOT NULL,
    route     TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX run_tokens_by_job ON run_tokens (job_id);

-- Tokens per UTC day. Member 0 is the whole community.
CREATE TABLE usage (
    day               INTEGER NOT NULL,
    member_id         INTEGER NOT NULL,
    prompt_tokens     INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    PRIMARY KEY (member_id, day)
) STRICT, WITHOUT ROWID;

CREATE TABLE allowances (
    member_id      INTEGER PRIMARY KEY REFERENCES members ON DELETE CASCADE,
    minute_started INTEGER NOT NULL DEFAULT 0,
    messages       INTEGER NOT NULL DEFAULT 0,
    told_on_day    INTEGER NOT NULL DEFAULT 0
) STRICT;

-- telegram

-- Runs of ids that were taken in already. A bot's updates are numbered in turn, so they mostly make one row.
CREATE TABLE telegram_seen (
    series  TEXT NOT NULL, -- a bot, or an album
    first   INTEGER NOT NULL,
    last    INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    PRIMARY KEY (series, first)
) STRICT, WITHOUT ROWID;

-- import

-- The source's rows that have been brought over, and what each became.
CREATE TABLE imported (
    source   TEXT PRIMARY KEY,
    local_id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
