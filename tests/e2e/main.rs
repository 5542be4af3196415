//! End-to-end tests, all in one binary because linking is slow.
