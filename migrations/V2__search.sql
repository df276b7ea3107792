-- What search keeps about cards and wishes. All of it can be made again from them, and goes when they do.

-- A card's words, without case and accents, between single spaces.
CREATE TABLE card_words (
    member_id INTEGER PRIMARY KEY REFERENCES cards ON DELETE CASCADE,
    name      TEXT NOT NULL,
    about     TEXT NOT NULL,
    interests TEXT NOT NULL,
    seeks     TEXT NOT NULL
) STRICT;

-- Only which cards have a word. Ranking reads `card_words`.
CREATE VIRTUAL TABLE card_index USING fts5 (
    name, about, interests, seeks,
    content = card_words, content_rowid = member_id, detail = none, columnsize = 0,
    tokenize = "ascii tokenchars '+#.'"
);
INSERT INTO card_index (card_index, rank) VALUES ('secure-delete', 1);

-- Every word that some card has: for its other forms, its rarity, and typos.
CREATE TABLE vocabulary (
    word  TEXT PRIMARY KEY,
    stem  TEXT NOT NULL,
    cards INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX vocabulary_by_stem ON vocabulary (stem);

CREATE TRIGGER word_unused AFTER UPDATE OF cards ON vocabulary WHEN new.cards = 0 BEGIN
    DELETE FROM vocabulary WHERE word = new.word;
END;

CREATE TRIGGER card_indexed AFTER INSERT ON card_words BEGIN
    INSERT INTO card_index (rowid, name, about, interests, seeks)
    VALUES (new.member_id, new.name, new.about, new.interests, new.seeks);
END;

CREATE TRIGGER card_unindexed AFTER DELETE ON card_words BEGIN
    INSERT INTO card_index (card_index, rowid, name, about, interests, seeks)
    VALUES ('delete', old.member_id, old.name, old.about, old.interests, old.seeks);
    UPDATE vocabulary SET cards = cards - 1 WHERE word IN (
        SELECT value FROM json_each(
            '["' || replace(concat_ws(' ', old.name, old.about, old.interests, old.seeks), ' ', '","') || '"]'));
END;

-- The model that made the vectors. There is no row while embeddings are off.
CREATE TABLE embedding_model (
    name       TEXT NOT NULL,
    dimensions INTEGER -- NULL until it has answered
) STRICT;

-- One for each side of a card, and for each wish. A changed text gets a new id, so a late answer finds no row.
CREATE TABLE vectors (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    card_id  INTEGER REFERENCES cards ON DELETE CASCADE,
    side     INTEGER, -- 0 for what the card offers, 1 for what it seeks
    wish_id  INTEGER REFERENCES wishes ON DELETE CASCADE,
    due_at   INTEGER DEFAULT 0, -- NULL once there is nothing left to embed
    failures INTEGER NOT NULL DEFAULT 0,
    vector   BLOB, -- a byte for each dimension
    parts    BLOB  -- the same for each sentence and interest, end to end
) STRICT;
CREATE INDEX vectors_by_card ON vectors (card_id, side) WHERE card_id IS NOT NULL;
CREATE INDEX vectors_by_wish ON vectors (wish_id) WHERE wish_id IS NOT NULL;
CREATE INDEX vectors_due ON vectors (due_at) WHERE due_at IS NOT NULL;

-- The signs of the vectors, as bits. A page has a slot for each of 256 cards or wishes, by id, and zeros for none.
CREATE TABLE sketches (
    kind  INTEGER NOT NULL, -- a side, or 2 for wishes
    page  INTEGER NOT NULL,
    slots BLOB NOT NULL,
    PRIMARY KEY (kind, page)
) STRICT;

CREATE TRIGGER vector_removed AFTER DELETE ON vectors WHEN old.vector IS NOT NULL BEGIN
    UPDATE sketches SET slots = CAST(
        substr(slots, 1, length(slots) / 256 * (owner % 256))
        || zeroblob(length(slots) / 256)
        || substr(slots, 1 + length(slots) / 256 * (owner % 256 + 1)) AS BLOB)
    FROM (SELECT coalesce(old.card_id, old.wish_id) AS owner)
    WHERE kind = coalesce(old.side, 2) AND page = owner / 256;
END;

CREATE TRIGGER page_emptied AFTER UPDATE ON sketches WHEN new.slots = zeroblob(length(new.slots)) BEGIN
    DELETE FROM sketches WHERE rowid = new.rowid;
END;

CREATE TRIGGER card_to_embed AFTER INSERT ON cards BEGIN
    INSERT INTO vectors (card_id, side) VALUES (new.member_id, 0), (new.member_id, 1);
END;

CREATE TRIGGER card_to_embed_again AFTER UPDATE ON cards
WHEN (new.summary, new.interests, new.looking_for) != (old.summary, old.interests, old.looking_for) BEGIN
    DELETE FROM vectors WHERE card_id = new.member_id;
    INSERT INTO vectors (card_id, side) VALUES (new.member_id, 0), (new.member_id, 1);
END;

CREATE TRIGGER wish_to_embed AFTER INSERT ON wishes BEGIN
    INSERT INTO vectors (wish_id) VALUES (new.id);
END;
