-- Messages become records in one transcript for each member, and each record says whom it is about.
-- The job `upgrade`, queued at the end, does what needs the wording or a look at old text.

-- lifecycle

-- `member_id` has a record about `about_id`, so erasing that member looks through theirs.
CREATE TABLE mentions (
    about_id  INTEGER NOT NULL,
    member_id INTEGER NOT NULL,
    PRIMARY KEY (about_id, member_id)
) STRICT, WITHOUT ROWID;

-- Each `about` is a JSON list of members' ids, or NULL.
ALTER TABLE exchanges ADD COLUMN about TEXT;
ALTER TABLE insights ADD COLUMN about TEXT;
ALTER TABLE memories ADD COLUMN hidden_card_is_typed INTEGER NOT NULL DEFAULT 1;

-- jobs

ALTER TABLE jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0; -- the lowest goes first
DROP INDEX jobs_by_line;
DROP INDEX jobs_due;
CREATE INDEX jobs_by_line ON jobs (kind, key, state, priority);
CREATE INDEX jobs_due ON jobs (kind, priority, run_at) WHERE state = 'ready';

-- delivery

-- The bot that each platform has, or last had.
CREATE TABLE channels (
    platform     TEXT PRIMARY KEY,
    id           TEXT,
    is_on        INTEGER NOT NULL,
    notifies     INTEGER NOT NULL DEFAULT 1,
    checks_group INTEGER NOT NULL DEFAULT 0,
    username     TEXT, -- NULL until the platform has named the bot; the links go with it
    link         TEXT,
    start_link   TEXT
) STRICT, WITHOUT ROWID;

INSERT INTO channels (platform, id, is_on, checks_group, username, link, start_link)
SELECT 'telegram', 'telegram', 1, 1, value, 'https://t.me/' || value, 'https://t.me/' || value || '?start='
FROM instance WHERE name = 'telegram.username';

-- The member has blocked this bot, or has never started it.
CREATE TABLE closed_chats (
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    channel_id TEXT NOT NULL,
    PRIMARY KEY (member_id, channel_id)
) STRICT, WITHOUT ROWID;

INSERT OR IGNORE INTO closed_chats SELECT member_id, channel FROM accounts WHERE NOT reachable;
DROP INDEX accounts_unreachable;
ALTER TABLE accounts DROP COLUMN reachable;

-- Where members in good standing can be written to now. A platform that has never been started is taken to work.
CREATE VIEW open_chats AS
SELECT member_id, channel, address, coalesce(notifies, 1) AS notifies
FROM accounts JOIN members ON members.id = member_id LEFT JOIN channels ON platform = channel
WHERE standing = 'member' AND coalesce(is_on, 1)
    AND NOT EXISTS (SELECT 1 FROM closed_chats WHERE closed_chats.member_id = accounts.member_id AND channel_id = channels.id);

-- Private to its member: what they wrote, and every message to them.
CREATE TABLE transcript (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    member_id  INTEGER NOT NULL REFERENCES members ON DELETE CASCADE,
    created_at INTEGER NOT NULL,
    state      TEXT NOT NULL DEFAULT 'delivered', -- or 'sending', 'waiting' or 'failed'
    is_seen    INTEGER NOT NULL DEFAULT 0,        -- it was read on the web while on its way to a channel
    priority   INTEGER NOT NULL DEFAULT 0,        -- as a job's
    platform   TEXT,                              -- for a reply, where it belongs
    is_private INTEGER NOT NULL DEFAULT 1,        -- it is part of their conversation with the Connector
    buttons    TEXT,                              -- 'open' then 'answered' for a question, or 'lasting'
    edits      INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER,                           -- when it stops waiting to be delivered or answered
    fades_at   INTEGER,                           -- for one that is deleted once it has arrived, or by then
    carries    INTEGER REFERENCES inbox ON DELETE CASCADE,
    mailing    INTEGER,                           -- the job that sent the same to many
    about      TEXT,
    language   TEXT,
    receipts   TEXT,                              -- `<channel receipt>` for each piece that a channel took
    line       TEXT NOT NULL,
    -- Neither age nor newer lines push such a line out before it expires.
    is_pending INTEGER AS (state IN ('sending', 'waiting') OR (buttons IS 'open' AND priority > 0))
) STRICT;
CREATE INDEX transcript_by_member ON transcript (member_id);
CREATE INDEX transcript_waiting ON transcript (member_id) WHERE state = 'waiting';
CREATE INDEX transcript_fading ON transcript (fades_at) WHERE fades_at IS NOT NULL;
CREATE INDEX transcript_mailings ON transcript (mailing) WHERE mailing IS NOT NULL;
CREATE UNIQUE INDEX transcript_carrying ON transcript (carries) WHERE carries IS NOT NULL;

CREATE TRIGGER line_delivered AFTER UPDATE OF state ON transcript WHEN new.carries IS NOT NULL AND new.state = 'delivered' BEGIN
    UPDATE inbox SET delivered_at = CAST(unixepoch('subsec') * 1000 AS INTEGER) WHERE id = new.carries AND delivered_at IS NULL;
END;

-- The web chat's lines, without their buttons. A copy of a post that has yet to reach another channel is made anew.
INSERT INTO transcript (id, member_id, created_at, fades_at, carries, is_private, line)
SELECT id, member_id, created_at, fades_at, (SELECT id FROM inbox WHERE id = carries), carries IS NULL,
    iif(line ->> 'kind' = 'member', line, json_patch('{}', json_object(
        'kind', 'connector',
        'parts', json_array(line ->> 'markdown'),
        'reply_target', json((SELECT target FROM reply_targets JOIN accounts USING (channel, address)
                         WHERE channel = 'web' AND accounts.member_id = chat_lines.member_id AND receipt = CAST(chat_lines.id AS TEXT))),
        'export', iif(line ->> 'has_export', json_object('member', member_id, 'after_post', 0), NULL))))
FROM chat_lines
WHERE line ->> 'kind' != 'remark' AND NOT EXISTS (SELECT 1 FROM inbox WHERE id = carries AND delivered_at IS NULL);
DROP TABLE chat_lines;
DELETE FROM reply_targets WHERE channel = 'web';

-- The queue. Posts and open questions are sent anew by `upgrade`; only that about rounds keeps no state to do so from.
DELETE FROM jobs WHERE kind = 'web.acknowledge' OR (kind IN ('telegram.send', 'web.send') AND (
    payload ->> 'carries' IS NOT NULL OR NOT (coalesce(payload ->> '$.choices[0].value', 'rounds:') GLOB 'rounds:*'
                                             OR payload ->> '$.choices[0].value' GLOB 'link-*')));

CREATE TEMP TABLE queued AS
SELECT jobs.id AS job, (SELECT coalesce(max(id), 0) FROM transcript) + jobs.id AS line, member_id, json_patch('{}', json_object(
    'parts', json_array(payload ->> 'markdown'),
    'choices', json((SELECT json_group_array(json_object(
                    'label', value ->> 'label',
                    'token', iif(value ->> 'value' GLOB 'link-*', value ->> 'value', lower(hex(randomblob(16)))),
                    'action', json_object('rounds', json_object('is_in', json(iif(value ->> 'value' = 'rounds:in', 'true', 'false'))))))
                FROM json_each(payload, '$.choices'))),
    'reply_target', payload -> 'reply_target',
    'export', payload -> 'export')) AS message
FROM jobs LEFT JOIN accounts ON channel = payload ->> '$.to.channel' AND address = jobs.key
WHERE kind IN ('telegram.send', 'web.send');

INSERT INTO transcript (id, member_id, created_at, state, platform, language, buttons, fades_at, line)
SELECT line, member_id, created_at,
    CASE WHEN kind = 'web.send' THEN 'waiting' WHEN state = 'failed' THEN 'failed' ELSE 'sending' END,
    payload ->> '$.to.channel', payload ->> '$.to.language',
    iif(json_array_length(message, '$.choices') > 0, 'open', NULL),
    iif(payload ->> 'is_secret', created_at + 600000, NULL),
    json_set(message, '$.kind', 'connector')
FROM queued JOIN jobs ON jobs.id = job WHERE member_id IS NOT NULL;

DELETE FROM jobs WHERE kind = 'web.send';
UPDATE jobs SET payload = json_patch('{}', json_object(
    'to', json_patch(payload -> 'to', json_object(
        'mirror', NULL, 'member', member_id, 'answers', payload ->> 'answers', 'is_group', json(iif(key GLOB '-*', 'true', 'false')))),
    iif(member_id IS NULL, 'message', 'line'), iif(member_id IS NULL, json(message), line),
    'pieces_sent', payload -> 'pieces_sent', 'plain_parts_sent', payload -> 'plain_parts_sent', 'doubt', payload -> 'doubt'))
FROM queued WHERE job = jobs.id;
DROP TABLE queued;

-- Where the head of a line has gone, the next takes its place.
UPDATE jobs SET state = 'ready' WHERE id IN (
    SELECT min(id) FROM jobs WHERE kind = 'telegram.send' AND state != 'failed' GROUP BY key HAVING NOT max(state = 'ready'));

-- A route names its member.
UPDATE jobs SET payload = json_set(payload, '$.route.member', payload -> 'member') WHERE kind IN ('request', 'share');
UPDATE jobs SET payload = json_set(payload, '$.answer.route.member', payload -> '$.answer.member')
WHERE kind = 'turn' AND payload -> 'answer' IS NOT NULL;
UPDATE run_tokens SET route = json_set(route, '$.member', member_id);
UPDATE jobs SET payload = json_set(payload, '$.route.answers', payload ->> 'receipt', '$.route.is_group', json('true')) WHERE kind = 'group';
UPDATE jobs SET payload = json_set(json_remove(payload, '$.route'), '$.chat', payload -> 'route', '$.channel', 'telegram')
WHERE kind = 'telegram.prepare';
UPDATE jobs SET payload = 'null' WHERE kind = 'retention';

-- A tap that was accepted is still answered, by what its button's value said.
UPDATE jobs SET payload = json_set(json_remove(payload, '$.action.tap.choice'), '$.action.tap.tapped', json_object('action', json(
    CASE word ->> 0
        WHEN 'intro' THEN json_object('introduction', json_object('id', CAST(word ->> 1 AS INTEGER), 'answer', word ->> 2))
        WHEN 'rounds' THEN json_object('rounds', json_object('is_in', json(iif(word ->> 1 = 'in', 'true', 'false'))))
        WHEN 'report' THEN json_object('report', json_object(
            'report', CAST(word ->> 1 AS INTEGER), 'is_ban', json(iif(word ->> 2 = 'ban', 'true', 'false'))))
        WHEN 'ask' THEN json_object('ask', json_object(
            'collective', CAST(word ->> 1 AS INTEGER), 'field', CAST(word ->> 2 AS INTEGER),
            'pick', json(iif(word ->> 3 GLOB '[0-9]*', json_object('option', CAST(word ->> 3 AS INTEGER)), word -> 3))))
        ELSE json_object('proposal', json_object('token', word ->> 1, 'is_yes', json(iif(word ->> 0 = 'yes', 'true', 'false'))))
    END)))
FROM (SELECT id AS job, '[' || replace(payload -> '$.action.tap.choice', ':', '","') || ']' AS word FROM jobs WHERE kind = 'request')
WHERE job = jobs.id AND word IS NOT NULL;

INSERT INTO jobs (kind, key, state, run_at, created_at, payload)
SELECT 'upgrade', '', 'ready', 0, unixepoch() * 1000, 'null' WHERE EXISTS (SELECT 1 FROM members);
