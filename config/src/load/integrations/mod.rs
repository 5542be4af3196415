//! `integrations.yml` and `endpoints.yml`.

mod call_control;
mod carriers;
mod channels;
mod chat_channels;
mod groups;
mod mcp;
mod models;
mod speech;
mod store;
mod tracing;

pub use models::read_lone_model;

use super::agent::Choices;
use super::yaml::{Field, time_unit};
use crate::{Env, Integrations, Limits, Rate, Setting};
use groups::Groups;
use models::Purpose;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

const DEFAULT_MAX_PROMPT_TOKENS: usize = 16_000;
const DEFAULT_PYTHON_WORKERS: usize = 2;
/// Twilio's own limit.
const DEFAULT_CALL_LENGTH: Duration = Duration::from_secs(4 * 3600);
const PLATFORM_SECTIONS: [&str; 4] = ["event_broker", "tracker_store", "lock_store", "timer_store"];

struct Context<'a> {
    env: &'a Env,
    language: &'a str,
    choices: &'a Choices<'a>,
    groups: Groups<'a>,
}

pub fn read<'a>(
    root: Field<'a>,
    endpoints_root: Field<'a>,
    choices: &'a Choices<'a>,
    language: &'a str,
    skills: &[&str],
    env: &'a Env,
) -> Integrations {
    let (top, endpoints) = (root.fields(), endpoints_root.fields());
    let groups = Groups::new([top.get("model_groups"), endpoints.get("model_groups")]);
    let context = Context { env, language, choices, groups };

    let section = top.get("llm").coded("config.invalid_llm");
    let llm = section.fields();
    let max_prompt_tokens = llm.get("max_prompt_tokens").count(1..=100_000_000);
    let names_model =
        ["provider", "model", "deployment", "model_group"].iter().any(|key| section.child(key).is_set());
    // With agent.yml unreadable, nothing is known of the groups that it names.
    let is_choice_hidden = !choices.llm.is_set() && choices.llm.is_unreadable();
    let chat = if !names_model && (choices.llm.is_set() || is_choice_hidden) {
        models::read_group(choices.llm, Purpose::Chat, &context)
    } else {
        choices.llm.unused("`llm` in integrations.yml wins");
        let section = section.required("add `llm: {provider: builtin}`, or name a provider and a model");
        if section.is_map() { models::read_choice(&llm, &context) } else { Vec::new() }
    };

    let nlg = endpoints.get("nlg").fields();
    if nlg.get("type").text().is_some_and(|kind| kind != "rephrase") {
        nlg.get("type").unused("the only kind of `nlg` is `rephrase`");
    }
    let rephraser = nlg.get("llm").coded("config.invalid_llm");

    top.unsupported(&["knowledge_stores"]);
    top.unsupported(&PLATFORM_SECTIONS);
    endpoints.unsupported(&PLATFORM_SECTIONS);
    endpoints.get("action_endpoint").unused("tools run from the project's own Python files");

    let integrations = Integrations {
        llm: chat,
        rephraser: if rephraser.is_set() {
            models::read_choice(&rephraser.fields(), &context)
        } else {
            Vec::new()
        },
        embeddings: models::read_group(choices.embeddings, Purpose::Embeddings, &context),
        max_prompt_tokens: max_prompt_tokens.unwrap_or(DEFAULT_MAX_PROMPT_TOKENS),
        channels: channels::read(top.get("channels"), &context),
        limits: read_limits(top.get("limits")),
        store: store::read(top.get("store")),
        tracing: [&top, &endpoints].iter().flat_map(|file| tracing::read(file.get("tracing"))).collect(),
        trusted_proxies: read_networks(top.get("trusted_proxies")),
        transfers: call_control::read_transfers(top.get("transfers"), skills),
        end_webhook: call_control::read_end_webhook(top.get("webhooks")),
        mcp_servers: mcp::read(top.get("mcp_servers")),
        python_workers: top
            .get("python")
            .fields()
            .get("workers")
            .count(1..=256)
            .unwrap_or(DEFAULT_PYTHON_WORKERS),
    };
    if !is_choice_hidden {
        context.groups.report_unused();
    }
    integrations
}

fn read_limits(section: Field) -> Limits {
    let fields = section.fields();
    let rate = |key, per_minute| {
        let count = NonZeroU32::new(per_minute).expect("the defaults below are not zero");
        let written = fields.get(key).parse("a count above zero and a unit, such as `60/min`", parse_rate);
        written.unwrap_or(Rate { count, per: Duration::from_secs(60) })
    };
    Limits {
        messages_per_sender: rate("messages_per_sender", 60),
        requests_per_address: rate("requests_per_address", 600),
        calls_per_caller: rate("calls_per_caller", 20),
        concurrent_calls: fields.get("concurrent_calls").count(1..=1_000_000).unwrap_or(200),
        call_length: fields.get("call_length").duration().unwrap_or(DEFAULT_CALL_LENGTH),
    }
}

fn read_networks(list: Field) -> Vec<ipnet::IpNet> {
    let network = |text: &str| text.parse().or_else(|_| text.parse::<IpAddr>().map(Into::into)).ok();
    let read = |field: Field| field.parse("an address or a network, such as `10.0.0.0/8`", network);
    list.list().into_iter().filter_map(read).collect()
}

fn parse_rate(text: &str) -> Option<Rate> {
    let (count, unit) = text.split_once('/')?;
    let rate = Rate { count: count.trim().parse().ok()?, per: time_unit(unit.trim())? };
    // A limiter needs time between two events.
    (!(rate.per / rate.count.get()).is_zero()).then_some(rate)
}

/// `api_key`, else the variable that `api_key_env` names, else the provider's `usual` variable.
fn read_api_key(key: Field, variable: Field, usual: Option<&str>) -> Option<Setting> {
    let field = key.or(variable);
    if !field.is_written() {
        return usual.map(|name| variable_setting(name, field));
    }
    let setting = field.setting()?;
    if field.name == key.name || setting.raw.contains("${") {
        return Some(setting);
    }
    // A key pasted here would come back in the message about an unset variable.
    let name = &setting.raw;
    let is_name = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let looks_random =
        name.len() >= 24 && name.contains(char::is_lowercase) && name.contains(char::is_numeric);
    if !is_name || looks_random {
        field.error("`api_key_env` takes the name of a variable", "put the key in .env, and its name here");
        return None;
    }
    Some(variable_setting(name, field))
}

fn variable_setting(name: &str, field: Field) -> Setting {
    Setting::new(format!("${{{name}}}"), field.at())
}

/// A URL with one of `schemes`, or a bare host if `""` is among them. One with a variable is checked on use.
fn read_address(field: Field, schemes: &[&str]) -> Option<Setting> {
    let setting = field.setting()?;
    let (scheme, rest) = setting.raw.split_once("://").unwrap_or(("", &setting.raw));
    let is_valid = schemes.contains(&scheme) && url::Url::parse(&format!("http://{rest}")).is_ok();
    if !is_valid && !setting.raw.contains("${") {
        let forms = schemes.iter().map(|scheme| match *scheme {
            "" => "`host`".into(),
            _ => format!("`{scheme}://host/path`"),
        });
        let fix = format!("write {}", forms.collect::<Vec<String>>().join(" or "));
        field.error(format!("{} is not a valid address", field.label()), fix);
    }
    Some(setting)
}
