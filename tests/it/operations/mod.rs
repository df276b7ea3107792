//! Looking after a server.

mod export;
