//! Wire protocols, admission and rate limits.

pub mod call;
