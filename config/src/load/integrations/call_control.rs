//! `transfers:` and `webhooks:`.

use super::read_address;
use crate::load::yaml::Field;
use crate::{Destination, Webhook, built_in};
use indexmap::IndexMap;

pub fn read_transfers(section: Field, skills: &[&str]) -> IndexMap<String, Destination> {
    let destination = |field: Field| {
        let fields = field.strict_fields();
        let to = fields.get("to").required("give a number such as \"+15550123\", or a `sip:` address");
        if to.spelling().is_some_and(|text| !text.contains("${") && !Destination::is_dialable(text)) {
            to.error(
                "`to` is not something to dial",
                "write digits with an optional `+`, or a `sip:` address",
            );
        }
        let after = fields.get("after_skill");
        let after_skill = after.text().map(|id| built_in::canonical(&id).to_owned());
        if let Some(id) = after_skill.as_ref().filter(|id| !skills.contains(&id.as_str())) {
            let fix = after.report().suggest(id, skills.iter().copied(), "name a folder in skills/");
            after.error(format!("there is no skill `{id}`"), fix);
        }
        let on_outage = fields.get("on_outage").bool().unwrap_or(false);
        Some((field.name.to_owned(), Destination { to: to.setting()?, after_skill, on_outage }))
    };
    section.entries().into_iter().filter_map(destination).collect()
}

pub fn read_end_webhook(section: Field) -> Option<Webhook> {
    let section = section.fields();
    let fields = Some(section.get("conversation_ended")).filter(|field| field.is_written())?.strict_fields();
    let url = read_address(fields.get("url").required("give the URL to post to"), &["https", "http"]);
    let secret = fields.get("secret").required("give the secret that signs each post").setting();
    Some(Webhook { url: url?, secret: secret? })
}
