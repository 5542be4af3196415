//! The hosted speech engines, and fail-over between providers of every kind.

mod calls;
mod conformance;
mod line;
mod sdks;
