//! Catalog skills, the vault and the transport.

mod authoring;
mod operations;
mod shipped;
mod transport;
mod vault;

const NO_MODEL: &str =
    "llm: {provider: self-hosted, model: unused, api_base: 'http://127.0.0.1:1'}\nchannels: {rest: {}}\n";
