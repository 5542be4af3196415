//! The files that systemd's `LoadCredential=` gives a service.

use super::files::read_at_most;
use super::report::Report;
use crate::{Env, Location, MAX_SECRET_BYTES, is_catalog_name};

/// Those that can stand for a variable. Certificates and the like may be there for others.
pub fn read(env: &Env, report: &Report) -> Vec<(String, String)> {
    let Some(folder) = env.get("CREDENTIALS_DIRECTORY") else { return Vec::new() };
    let unreadable = |path: &std::path::Path, error: std::io::Error| {
        let message = format!("cannot read {}, of CREDENTIALS_DIRECTORY: {error}", path.display());
        report.warning("file.unreadable", &Location::start_of(path), message, "check who may read it");
    };
    let entries = std::fs::read_dir(&folder).map_err(|error| unreadable(folder.as_ref(), error));
    let credentials = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| is_catalog_name(name))?;
        let bytes = read_at_most(&entry.path(), MAX_SECRET_BYTES as u64 + 1);
        let bytes = bytes.map_err(|error| unreadable(&entry.path(), error)).ok()?;
        let text = String::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_SECRET_BYTES)?;
        Some((name, crate::trim_secret(&text).to_owned()))
    });
    credentials.collect()
}
