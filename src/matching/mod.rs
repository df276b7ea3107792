//! Bringing members together: search, introductions, rounds and standing wishes.

pub mod search;
