//! Search, suggestions, wishes and pairing: through the bot where it has a door, else through the library.

mod community;
mod embeddings;
mod endpoint;
mod erasure;
mod fit;
mod keywords;
mod kinds;
mod lists;
mod pairing;
mod reindex;
