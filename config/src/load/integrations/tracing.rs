//! `tracing:`, which is one collector or a list of them.

use super::read_address;
use crate::env::split_reference;
use crate::load::yaml::Field;
use crate::{Collector, Setting, Tracing};
use std::time::Duration;

const LANGFUSE_HOST: &str = "https://cloud.langfuse.com";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn read(section: Field) -> Vec<Tracing> {
    let entries = if section.is_list() { section.list() } else { vec![section] };
    entries.into_iter().filter(|entry| entry.is_set()).filter_map(read_one).collect()
}

fn read_one(entry: Field) -> Option<Tracing> {
    let fields = entry.fields();
    let kind = fields.get("type").required("write `type: langfuse` or `type: otlp`");
    let collector = match kind.text().as_deref() {
        Some("langfuse") => {
            let host = read_address(fields.get("host"), &["https", "http"]);
            let keys = [fields.get("public_key"), fields.get("private_key").or(fields.get("secret_key"))];
            let [public_key, private_key] = keys.map(read_reference);
            let host = host.unwrap_or_else(|| Setting::new(LANGFUSE_HOST, entry.at()));
            public_key.zip(private_key).map(|(public_key, private_key)| Collector::Langfuse {
                host,
                public_key,
                private_key,
            })
        }
        Some("otlp") => {
            let endpoint =
                fields.get("endpoint").required("give the collector's URL, or `host:port` for gRPC");
            let header = |field: Field| Some((field.name.to_owned(), field.setting()?));
            let headers = fields.get("headers").entries().into_iter().filter_map(header).collect();
            let insecure = fields.get("insecure").bool().unwrap_or(false);
            read_address(endpoint, &["", "https", "http"]).map(|endpoint| Collector::Otlp {
                endpoint,
                insecure,
                headers,
            })
        }
        other => {
            fields.take_rest();
            let message = format!("tracing of the type `{}` is not supported by this version", other?);
            kind.warn("config.unsupported", message, "write `type: otlp`, which Jaeger takes too");
            return None;
        }
    };
    fields.unsupported(&["debug", "root_certificates", "media_upload_thread_count"]);
    let capture_content = fields.get("capture_content").bool();
    let sample_rate = fields.get("sample_rate").number(0.0..=1.0).unwrap_or(1.0);
    let timeout = fields.get("timeout").duration().unwrap_or(DEFAULT_TIMEOUT);
    let service_name = fields.get("service_name").text().unwrap_or_else(|| "maestro".into());
    let (environment, release) = (fields.get("environment").setting(), fields.get("release").setting());
    let collector = collector?;
    // Reading conversations is what Langfuse is for.
    let capture_content = capture_content.unwrap_or(matches!(collector, Collector::Langfuse { .. }));
    Some(Tracing { collector, capture_content, sample_rate, timeout, service_name, environment, release })
}

fn read_reference(field: Field) -> Option<Setting> {
    let fix = "put the key in .env or the vault, and write `${ITS_NAME}` here";
    let setting = field.required(fix).setting()?;
    if !matches!(setting.raw.strip_prefix("${").and_then(split_reference), Some((_, None, ""))) {
        field.error(format!("{} must be a `${{VAR}}` reference", field.label()), fix);
    }
    Some(setting)
}
