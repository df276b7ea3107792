//! A member's data as a whole: telling of it, handing it over, and deleting it. Each goes by the modules' declarations.

pub mod clearing;
pub mod erasure;
pub mod export;
pub mod privacy;
pub mod remote;
pub mod retention;
pub mod upgrade;
