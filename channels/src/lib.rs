//! Wire protocols, admission and rate limits.
