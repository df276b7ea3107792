-- Search keeps any kind of document, under the number of its kind and its id. Cards are kind 0 and wishes kind 1.
-- Nothing here refers to another table: a document's owner puts and removes it by calling `search`.

DROP TRIGGER card_to_embed;
DROP TRIGGER card_to_embed_again;
DROP TRIGGER wish_to_embed;
DROP TRIGGER card_indexed;
DROP TRIGGER card_unindexed;
DROP TRIGGER word_unused;
DROP TRIGGER vector_removed;
DROP TRIGGER page_emptied;

-- A document's words, without case and accents. A space parts two words, and `|` two fields.
CREATE TABLE search_words (
    id    INTEGER PRIMARY KEY, -- kind << 48 | the document's id
    words TEXT NOT NULL
) STRICT;
INSERT INTO search_words
SELECT member_id, name || '|' || about || '|' || interests || '|' || seeks FROM card_words;
DROP TABLE card_index;
DROP TABLE card_words;

-- Only which documents have a word. Ranking reads `search_words`.
CREATE VIRTUAL TABLE search_index USING fts5 (
    words,
    content = search_words, content_rowid = id, detail = none, columnsize = 0,
    tokenize = "ascii tokenchars '+#.'"
);
INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1);
INSERT INTO search_index (search_index) VALUES ('rebuild');

-- How many rows of `search_words` each kind has.
CREATE TABLE search_totals (
    kind      INTEGER PRIMARY KEY,
    documents INTEGER NOT NULL
) STRICT;
INSERT INTO search_totals SELECT 0, count(*) FROM search_words;

-- Every word that some document has: for its other forms, its rarity within its kind, and typos.
ALTER TABLE vocabulary RENAME TO old_vocabulary;
CREATE TABLE vocabulary (
    kind      INTEGER NOT NULL,
    word      TEXT NOT NULL,
    stem      TEXT NOT NULL,
    documents INTEGER NOT NULL,
    PRIMARY KEY (kind, word)
) STRICT, WITHOUT ROWID;
INSERT INTO vocabulary SELECT 0, word, stem, cards FROM old_vocabulary;
DROP TABLE old_vocabulary;
CREATE INDEX vocabulary_by_stem ON vocabulary (kind, stem);

-- One for each facet of a document. A changed text gets a new id, so a late answer finds no row.
ALTER TABLE vectors RENAME TO old_vectors;
CREATE TABLE vectors (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    kind        INTEGER NOT NULL,
    facet       INTEGER NOT NULL, -- for a card, 0 is what it offers and 1 what it seeks
    document_id INTEGER NOT NULL,
    due_at      INTEGER DEFAULT 0, -- NULL once there is nothing left to embed
    failures    INTEGER NOT NULL DEFAULT 0,
    vector      BLOB, -- a byte for each dimension
    parts       BLOB  -- the same for each part of the text, end to end
) STRICT;
INSERT INTO vectors
SELECT id, wish_id IS NOT NULL, coalesce(side, 0), coalesce(card_id, wish_id), due_at, failures, vector, parts
FROM old_vectors;
-- Emptied first, because DROP TABLE keeps a copy in memory of every page that it frees.
DELETE FROM old_vectors;
DROP TABLE old_vectors;
CREATE UNIQUE INDEX vectors_by_document ON vectors (kind, facet, document_id);
CREATE INDEX vectors_due ON vectors (due_at) WHERE due_at IS NOT NULL;

-- The signs of the vectors, as bits. A page has a slot for each of 256 documents, by id, and zeros for none.
ALTER TABLE sketches RENAME TO old_sketches;
CREATE TABLE sketches (
    kind  INTEGER NOT NULL,
    facet INTEGER NOT NULL,
    page  INTEGER NOT NULL,
    slots BLOB NOT NULL,
    PRIMARY KEY (kind, facet, page)
) STRICT;
INSERT INTO sketches SELECT kind / 2, kind % 2, page, slots FROM old_sketches;
DROP TABLE old_sketches;
