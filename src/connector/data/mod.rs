//! A member's data as a whole, which lies across every module below: telling of it, handing it over, and deleting it.

pub mod erasure;
pub mod export;
pub mod privacy;
pub mod retention;
