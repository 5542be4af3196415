//! One model's settings, written in place or in a group.

use super::{Context, parse_rate, read_address, read_api_key, variable_setting};
use crate::load::yaml::{Field, Fields};
use crate::{Env, ModelSettings, Provider, ProviderLimits, Rate, Setting, did_you_mean};
use serde_json::{Map, Value};
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_PATIENCE: Duration = Duration::from_secs(3600);

const PROVIDERS: [(&str, Provider); 8] = [
    ("builtin", Provider::Builtin),
    ("openai", Provider::OpenAi),
    ("azure", Provider::Azure),
    ("anthropic", Provider::Anthropic),
    ("gemini", Provider::Gemini),
    ("mistral", Provider::Mistral),
    ("self-hosted", Provider::SelfHosted),
    ("ollama", Provider::Ollama),
];

const OWN_KEYS: [&str; 8] =
    ["provider", "model", "deployment", "api_base", "api_key", "api_key_env", "api_version", "timeout"];
const NUMBER_PARAMETERS: [&str; 4] = ["temperature", "top_p", "presence_penalty", "frequency_penalty"];
const COUNT_PARAMETERS: [&str; 5] = ["max_tokens", "max_completion_tokens", "top_k", "seed", "dimensions"];
const OTHER_PARAMETERS: [&str; 6] =
    ["reasoning_effort", "verbosity", "thinking", "stop", "parallel_tool_calls", "service_tier"];
/// Settings of LiteLLM, and parts of a request that the engine fills. A provider would refuse them.
const NOT_FORWARDED: [&str; 16] = [
    "cache",
    "caching",
    "num_retries",
    "max_retries",
    "drop_params",
    "tpm",
    "weight",
    "api_type",
    "extra_headers",
    "ssl_verify",
    "organization",
    "n",
    "stream",
    "messages",
    "tools",
    "tool_choice",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Chat,
    Embeddings,
}

/// An `llm:` section: one model in place, or `model_group`.
pub fn read_choice(fields: &Fields, context: &Context) -> Vec<ModelSettings> {
    let group = fields.get("model_group");
    if group.is_set() && !fields.get("provider").is_set() {
        return read_group(group, Purpose::Chat, context);
    }
    group.unused("`provider` beside it wins");
    Vec::from_iter(read_model(fields, Purpose::Chat, context.env))
}

pub fn read_group(name: Field, purpose: Purpose, context: &Context) -> Vec<ModelSettings> {
    let models = context.groups.models(name).into_iter();
    models
        .filter_map(|model| read_model(&model.coded("config.invalid_llm").fields(), purpose, context.env))
        .collect()
}

/// A chat model written in place, outside `integrations.yml`.
pub fn read_lone_model(field: Field, env: &Env) -> Option<ModelSettings> {
    field.is_set().then(|| read_model(&field.fields(), Purpose::Chat, env))?
}

fn read_model(fields: &Fields, purpose: Purpose, env: &Env) -> Option<ModelSettings> {
    let provider_field = fields.get("provider").required("name one, such as `provider: openai`");
    let provider = match (purpose, provider_field.spelling()) {
        (Purpose::Embeddings, Some("huggingface_local")) => Some(Provider::Builtin),
        _ => provider_field.choice(&PROVIDERS),
    };
    let at = provider_field.key_at();
    let Some(provider) = provider else {
        // Which keys make sense depends on the provider.
        fields.take_rest();
        return None;
    };
    let mut settings = ModelSettings {
        provider,
        model: Setting::new("", at.clone()),
        api_base: None,
        api_key: None,
        api_version: None,
        timeout: DEFAULT_TIMEOUT,
        calls_by_schema: false,
        parameters: Map::new(),
        limits: ProviderLimits::default(),
        at,
    };
    if provider == Provider::Builtin {
        fields.take_rest().into_iter().for_each(|key| key.unused("the built-in model takes no settings"));
        return Some(settings);
    }
    if (provider, purpose) == (Provider::Anthropic, Purpose::Embeddings) {
        provider_field
            .error("Anthropic has no embedding models", "use `provider: builtin`, or another provider");
    }

    let (model, deployment) = (fields.get("model"), fields.get("deployment"));
    let model = if provider == Provider::Azure { deployment.or(model) } else { model.or(deployment) };
    settings.model =
        model.required("name the model; for Azure, its `deployment`").setting().unwrap_or(settings.model);

    let base = fields.get("api_base").or(fields.get("endpoint"));
    let base = if provider == Provider::SelfHosted {
        base.required("add the server's URL, ending in /v1")
    } else {
        base
    };
    let if_set = |name| env.get(name).map(|_| variable_setting(name, provider_field));
    settings.api_base = read_address(base, &["https", "http"]).or_else(|| match provider {
        Provider::Azure => Some(variable_setting("AZURE_API_BASE", provider_field)),
        Provider::OpenAi => if_set("OPENAI_API_BASE"),
        _ => None,
    });
    if provider == Provider::Azure {
        settings.api_version = fields.get("api_version").setting().or_else(|| if_set("AZURE_API_VERSION"));
    } else {
        fields.get("api_version").unused("only Azure takes it");
    }
    settings.api_key = read_api_key(fields.get("api_key"), fields.get("api_key_env"), usual_key(provider));
    settings.timeout =
        fields.get("timeout").or(fields.get("request_timeout")).duration().unwrap_or(DEFAULT_TIMEOUT);
    settings.limits = read_provider_limits(fields);
    let tool_calls = fields.get("tool_calls");
    if provider.is_local() {
        settings.calls_by_schema = tool_calls.choice(&[("native", false), ("schema", true)]).unwrap_or(false);
    } else {
        tool_calls.unused("only `self-hosted` and `ollama` take it");
    }
    settings.parameters = read_parameters(fields);
    Some(settings)
}

/// Of a model or a speech engine. `rpm` is LiteLLM's word for `limits.requests`.
pub fn read_provider_limits(fields: &Fields) -> ProviderLimits {
    let limits = fields.get("limits").strict_fields();
    let requests =
        limits.get("requests").parse("a count above zero and a unit, such as `600/min`", parse_rate);
    let rpm = fields.get("rpm").count(1..=100_000_000).and_then(|count| (count as u32).try_into().ok());
    ProviderLimits {
        requests: requests.or(rpm.map(|count| Rate { count, per: Duration::from_secs(60) })),
        concurrent: limits.get("concurrent").count(1..=1_000_000),
        patience: fields.get("patience").duration().map(|patience| patience.min(LONGEST_PATIENCE)),
    }
}

fn usual_key(provider: Provider) -> Option<&'static str> {
    match provider {
        Provider::OpenAi => Some("OPENAI_API_KEY"),
        Provider::Azure => Some("AZURE_API_KEY"),
        Provider::Anthropic => Some("ANTHROPIC_API_KEY"),
        Provider::Gemini => Some("GEMINI_API_KEY"),
        Provider::Mistral => Some("MISTRAL_API_KEY"),
        Provider::Builtin | Provider::SelfHosted | Provider::Ollama => None,
    }
}

fn read_parameters(fields: &Fields) -> Map<String, Value> {
    let mut parameters = Map::new();
    for field in fields.take_rest() {
        let name = field.name;
        let value = if NUMBER_PARAMETERS.contains(&name) {
            field.number(-2.0..=2.0).into()
        } else if COUNT_PARAMETERS.contains(&name) {
            field.count(0..=u32::MAX as usize).into()
        } else if name == "parallel_tool_calls" {
            field.bool().into()
        } else if OTHER_PARAMETERS.contains(&name) {
            field.json()
        } else if NOT_FORWARDED.contains(&name) {
            field.unsupported();
            continue;
        } else if did_you_mean(name, OWN_KEYS).is_some() || !crate::memory::is_name(name) {
            // It may well hold the API key, which has no place in a request's body.
            fields.report_unknown(field);
            continue;
        } else {
            let known = NUMBER_PARAMETERS.into_iter().chain(COUNT_PARAMETERS).chain(OTHER_PARAMETERS);
            let fix = field.report().suggest(name, known, "check that the provider takes it");
            field.warn(
                "config.unknown_key",
                format!("unknown key `{name}` is passed on to the provider"),
                fix,
            );
            field.json()
        };
        if !value.is_null() {
            parameters.insert(name.into(), value);
        }
    }
    parameters
}
