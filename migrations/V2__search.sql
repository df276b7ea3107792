-- What search keeps about cards and wishes. All of it can be made again from them.

CREATE VIRTUAL TABLE card_index USING fts5 (
    name, summary, interests, looking_for,
    tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TRIGGER card_unindexed AFTER DELETE ON cards BEGIN
    DELETE FROM card_index WHERE rowid = old.member_id;
END;
