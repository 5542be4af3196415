use super::{AGENT, INTEGRATIONS, Sample};
use crate::{Env, Location, McpAuth, Project, Provider, Setting};
use serde_json::{Value, json};
use std::time::Duration;

fn with_integrations(text: &str) -> Sample {
    Sample::new().with("integrations.yml", text)
}

/// `channels` starts on line 3.
fn with_channels(channels: &str) -> Sample {
    with_integrations(&format!("llm: {{provider: builtin}}\nchannels:\n{channels}"))
}

fn raw(setting: &Option<Setting>) -> Option<&str> {
    setting.as_ref().map(|setting| setting.raw.as_str())
}

#[test]
fn defaults_are_filled_in() {
    let integrations = Sample::new().project().integrations;
    let model = &integrations.llm[0];
    assert_eq!((raw(&model.api_key), model.timeout), (Some("${OPENAI_API_KEY}"), Duration::from_secs(30)));
    assert_eq!((integrations.max_prompt_tokens, integrations.python_workers), (16_000, 2));
    let limits = &integrations.limits;
    let rates = [limits.messages_per_sender, limits.requests_per_address, limits.calls_per_caller];
    assert_eq!(rates.map(|rate| (rate.count.get(), rate.per.as_secs())), [(60, 60), (600, 60), (20, 60)]);
    assert_eq!(limits.concurrent_calls, 200);
    assert!(integrations.channels.rest.is_some_and(|rest| !rest.public && rest.token.is_none()));
    assert!(integrations.channels.websocket.is_none() && integrations.embeddings.is_empty());
}

#[test]
fn groups_come_from_both_files_and_are_chosen_in_either_dialect() {
    let groups = "\
channels: {}
model_groups:
  - id: main
    models:
      - {provider: anthropic, model: large, api_key_env: LIBRARY_KEY, timeout: 500ms}
      - {provider: self-hosted, model: 1.10, api_base: 'http://localhost:8080/v1'}
  - {id: near, models: [{provider: huggingface_local}]}
";
    let endpoints = "\
nlg: {type: rephrase, llm: {model_group: words}}
model_groups: [{id: words, models: [{provider: azure, deployment: mini}]}]
";
    let agent = format!("{AGENT}references: {{embeddings: near}}\n");
    let choices = [("llm: {model_group: main}\n", ""), ("", "orchestrator: {model_group: main}\n")];
    for (llm, orchestrator) in choices {
        let sample = with_integrations(&format!("{groups}{llm}")).with("endpoints.yml", endpoints);
        let integrations = sample.with("agent.yml", format!("{agent}{orchestrator}")).project().integrations;
        let [first, fallback] = &integrations.llm[..] else { panic!("{integrations:?}") };
        assert_eq!((first.provider, raw(&first.api_key)), (Provider::Anthropic, Some("${LIBRARY_KEY}")));
        assert_eq!(first.timeout, Duration::from_millis(500));
        assert_eq!((fallback.model.raw.as_str(), raw(&fallback.api_key)), ("1.10", None));
        let rephraser = &integrations.rephraser[0];
        assert_eq!(
            (rephraser.model.raw.as_str(), raw(&rephraser.api_base)),
            ("mini", Some("${AZURE_API_BASE}"))
        );
        assert_eq!(integrations.embeddings[0].provider, Provider::Builtin);
    }
}

#[test]
fn only_parameters_for_the_provider_are_forwarded() {
    let text = "\
channels: {}
llm:
  provider: openai
  model: small
  temperature: '0.5'
  reasoning_effort: none
  cache: {no-cache: true}
  min_p: 0.1
  apikey: sk-private
";
    let project = with_integrations(text).finds(&[
        "warning config.unsupported integrations.yml:7",
        "warning config.unknown_key integrations.yml:8 | passed on",
        "warning config.unknown_key integrations.yml:9 | did you mean `api_key`?",
    ]);
    let parameters = Value::from(project.integrations.llm[0].parameters.clone());
    assert_eq!(parameters, json!({"temperature": 0.5, "reasoning_effort": "none", "min_p": 0.1}));
}

#[test]
fn numbers_and_flags_expand_at_load_and_settings_on_use() {
    let channels = "  rest:
    public: ${LIBRARY_OPEN}
    token: ${LIBRARY_TOKEN}
  websocket:
    enabled: false
    public: ${LIBRARY_UNSET}
limits:
  messages_per_sender: ${LIBRARY_RATE:-5}/s
python:
  workers: ${LIBRARY_WORKERS}
";
    let sample = with_channels(channels).with(".env", "LIBRARY_OPEN=yes\n");
    sample.finds(&["error env.missing_variable integrations.yml:12 | LIBRARY_WORKERS"]);
    let Project { integrations, env, .. } =
        sample.with(".env", "LIBRARY_OPEN=yes\nexport LIBRARY_WORKERS='7'\n").project();
    let (rest, rate) = (integrations.channels.rest.unwrap(), integrations.limits.messages_per_sender);
    assert!(rest.public && integrations.channels.websocket.is_none());
    assert_eq!((integrations.python_workers, rate.count.get(), rate.per.as_secs()), (7, 5, 1));
    let missing = rest.token.unwrap().resolve(&env).unwrap_err().to_string();
    assert!(missing.starts_with("integrations.yml:5: LIBRARY_TOKEN is not set"), "{missing}");
}

#[test]
fn a_variable_is_expanded_once_and_the_real_environment_wins() {
    let variables = [("LIBRARY_A", "${LIBRARY_B}"), ("LIBRARY_EMPTY", ""), ("PATH", "ours")];
    let env: Env = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let resolve = |raw| Setting::new(raw, Location::default()).resolve(&env).unwrap();
    assert_eq!(resolve("$1 ${LIBRARY_A}/${LIBRARY_EMPTY:-x}"), "$1 ${LIBRARY_B}/x");
    assert_eq!(resolve("${PATH}"), std::env::var("PATH").unwrap());
}

#[test]
fn a_voice_channel_falls_back_to_groups_then_the_inspector_then_local_engines() {
    let voice = |project: Project| project.integrations.channels.voice[0].voice.clone();
    let local = voice(with_channels("  twilio_media_streams:\n").project());
    assert_eq!([&local.asr[0].name, &local.tts[0].name], ["whisper", "piper"]);
    assert!(local.interruptions && local.min_words.is_none() && local.asr[0].api_key.is_none());
    assert_eq!(local.silence_timeout, Duration::from_secs(7));

    let channels = "  twilio_media_streams: {interruptions: {enabled: false}}
  inspector:
    asr: {name: deepgram, eot_threshold: 0.7, keyterm: [ISBN], language_map: {es: {}, en: {model: flux-general-en}}}
    tts: {name: cartesia}
model_groups: [{id: speaker, models: [{provider: deepgram, model: aura, endpoint: 'ws://localhost:1/speak'}]}]
";
    let agent =
        format!("{AGENT}  language: en-GB\nvoice: {{tts: speaker, interruptions: {{min_words: 2}}}}\n");
    let sample = with_channels(channels).with("agent.yml", agent);
    let hosted = voice(sample.project());
    assert_eq!(
        (hosted.asr[0].name.as_str(), raw(&hosted.asr[0].model)),
        ("deepgram_flux", Some("flux-general-en"))
    );
    assert_eq!(
        (hosted.asr[0].language.as_str(), raw(&hosted.asr[0].api_key)),
        ("en-GB", Some("${DEEPGRAM_API_KEY}"))
    );
    assert_eq!(
        Value::from(hosted.asr[0].options.clone()),
        json!({"eot_threshold": 0.7, "keyterm": ["ISBN"]})
    );
    assert_eq!(
        (hosted.tts[0].name.as_str(), raw(&hosted.tts[0].endpoint)),
        ("deepgram", Some("ws://localhost:1/speak"))
    );
    assert_eq!((hosted.interruptions, hosted.min_words), (false, Some(2)));
}

#[test]
fn an_engine_that_only_the_inspector_names_and_that_we_lack_stops_nothing() {
    let sample = with_channels("  inspector: {asr: {name: addons.speech.Engine}, tts: {name: deepgram}}\n");
    let project = sample.finds(&["warning config.invalid_speech_engine integrations.yml:3 | Python class"]);
    let voice = project.integrations.channels.inspector_voice();
    assert_eq!([&voice.asr[0].name, &voice.tts[0].name], ["whisper", "deepgram"]);
}

#[test]
fn a_short_name_with_speech_keys_is_a_stream_and_like_settings_are_known_wherever_they_stand() {
    let channels = "  jambonz: {asr: {name: deepgram, model: nova}}
  audiocodes: {token: x}
  browser_audio: {asr: {name: deepgram, model: nova}, sample_rate: 16000}
  audiosocket: {asr: {name: deepgram, model: other}}
";
    let project =
        with_channels(channels).finds(&["warning config.unsupported integrations.yml:4 | `audiocodes`"]);
    let [jambonz, browser, audiosocket] = &project.integrations.channels.voice[..] else { panic!() };
    assert!(matches!(jambonz.carrier, crate::CarrierSettings::Jambonz { sample_rate: 8000, .. }));
    assert!(jambonz.voice.is_like(&browser.voice) && !jambonz.voice.is_like(&audiosocket.voice));

    let channels = "  genesys: {}
  browser_audio: {sample_rate: 44100}
  twilio_media_streams: {account_sid: AC1}
  jambonz_stream: {}
  jambonz: {tts: {name: piper}}
";
    with_channels(channels).finds(&[
        "error config.invalid_value integrations.yml:3 | `api_key` is missing",
        "error config.invalid_value integrations.yml:4 | 44100",
        "error config.invalid_value integrations.yml:5 | `from_number` is missing",
        "error config.invalid_value integrations.yml:7 | on already",
    ]);
}

#[test]
fn what_cannot_run_is_an_error_and_what_is_left_out_a_warning() {
    let text = "\
llm: {provider: bedrock, model: x, region: y}
channels:
  telegram: {access_token: x}
  slack: {enabled: false}
  websockets:
  rest: {token: }
  twilio_media_streams:
    username: desk
    server_url: ftp://example.com
    asr: {name: gradium, speech_region: x}
    tts: {name: addons.speech.Engine}
tracing: {type: jaeger}
store: {url: 'mysql://localhost'}
limits: {messages_per_sender: 0/min}
model_groups: [{id: spare, models: [{provider: other}]}]
";
    with_integrations(text).finds(&[
        "error config.invalid_llm integrations.yml:1 | `provider: bedrock` is not supported by this version",
        "warning config.unsupported integrations.yml:3 | `telegram` is not supported by this version",
        "warning config.unsupported integrations.yml:5 | did you mean `websocket`?",
        "error config.invalid_value integrations.yml:6 | `token` is empty",
        "error config.invalid_value integrations.yml:7 | `password` is missing",
        "error config.invalid_value integrations.yml:9 | not a valid address",
        "error config.invalid_speech_engine integrations.yml:10 | whisper, deepgram",
        "error config.invalid_speech_engine integrations.yml:11 | Python class",
        "warning config.unsupported integrations.yml:12",
        "error config.invalid_value integrations.yml:13 | `store.url`",
        "error config.invalid_value integrations.yml:14 | `60/min`",
        "warning config.unused_group integrations.yml:15",
    ]);
}

#[test]
fn a_project_needs_a_chat_model() {
    let cases = [
        ("", "error config.invalid_llm integrations.yml:1 | `llm` is missing"),
        ("llm: {provider: openai}", "error config.invalid_llm integrations.yml:2 | `model` is missing"),
        (
            "llm: {provider: self-hosted, model: x}",
            "error config.invalid_llm integrations.yml:2 | `api_base`",
        ),
        ("llm: {model_group: main}", "error config.unknown_group integrations.yml:2"),
        ("llm: {provider: openai, api_key: ${KEY}}", "error yaml.syntax integrations.yml:2 | put quotes"),
    ];
    for (llm, finding) in cases {
        with_integrations(&format!("channels: {{}}\n{llm}")).finds(&[finding]);
    }
}

#[test]
fn mcp_servers_take_one_kind_of_authentication() {
    let servers = "\
mcp_servers:
  - {name: a, url: 'http://localhost/a', token: '${A}', tool_timeout: 3}
  - {name: b, url: '${B_URL}', api_key: '${B}', header_name: X-Key}
  - {name: c, url: 'http://localhost/c', oauth: {client_id: i, client_secret: s, token_url: 'http://localhost/t'}}
  - {name: d, url: 'http://localhost/d', token: x, api_key: y}
";
    let project = with_integrations(&format!("{INTEGRATIONS}{servers}"))
        .finds(&["error config.invalid_value integrations.yml:7 | both `token` and `api_key`"]);
    let servers = &project.integrations.mcp_servers[..3];
    let methods = servers.iter().map(|server| match &server.auth {
        McpAuth::Header { name, value } => format!("{name}: {}", value.raw),
        McpAuth::OAuth { token_url, .. } => token_url.raw.clone(),
        McpAuth::None => String::new(),
    });
    assert_eq!(
        methods.collect::<Vec<_>>(),
        ["Authorization: Bearer ${A}", "X-Key: ${B}", "http://localhost/t"]
    );
    assert_eq!(servers[0].tool_timeout, Some(Duration::from_secs(3)));
}

#[test]
fn another_integrations_file_replaces_the_usual_one() {
    let sample =
        with_integrations("broken: [").with("live.yml", format!("{INTEGRATIONS}python: {{workers: 5}}"));
    let loaded = Project::load(sample.0.path(), Some(&sample.0.path().join("live.yml")));
    assert_eq!((loaded.diagnostics.iter().count(), loaded.project.integrations.python_workers), (0, 5));
}

#[test]
fn chat_channels_transfers_and_webhooks_name_what_is_wrong() {
    let text = "\
llm: {provider: builtin}
channels:
  socketio: {socketio_path: /console, jwt_method: none}
  slack: {slack_token: x}
transfers:
  desk: {to: 555 0123, after_skill: nobody}
  lab: {to: 0123}
webhooks: {conversation_ended: {url: 'https://example.com'}}
";
    with_integrations(text).finds(&[
        "error config.invalid_value integrations.yml:3 | a path of its own",
        "error config.invalid_value integrations.yml:3 | HS256",
        "error config.invalid_value integrations.yml:4 | Socket Mode",
        "error config.invalid_value integrations.yml:6 | not something to dial",
        "error config.invalid_value integrations.yml:6 | no skill `nobody`",
        "error config.invalid_value integrations.yml:8 | `secret` is missing",
    ]);
}

#[test]
fn speech_engines_are_an_ordered_list_with_limits_and_each_needs_its_own_keys() {
    let channels = "  twilio_media_streams:
    asr:
      - {name: azure, speech_host: 'ws://localhost:1', keyterms: ISBN, limits: {concurrent: 100}, patience: 2}
      - {name: self-hosted, api_base: 'http://localhost:2/v1', model: small, rpm: 50}
      - {name: whisper}
      - {name: deepgram}
";
    let project =
        with_channels(channels).finds(&["warning config.unused_key integrations.yml:8 | after `whisper`"]);
    let [azure, own, whisper] = &project.integrations.channels.voice[0].voice.asr[..] else { panic!() };
    assert_eq!(
        (raw(&azure.endpoint), raw(&azure.api_key)),
        (Some("ws://localhost:1"), Some("${AZURE_SPEECH_API_KEY}"))
    );
    assert_eq!((azure.limits.concurrent, azure.limits.patience), (Some(100), Some(Duration::from_secs(2))));
    assert_eq!(azure.options["keyterm"], json!(["ISBN"]));
    assert_eq!(
        (own.limits.requests.unwrap().count.get(), raw(&own.api_key), &*whisper.name),
        (50, None, "whisper")
    );

    let channels = "  twilio_media_streams:
    asr: []
    tts:
      - {name: openai}
      - {name: azure, language: de}
      - {name: rime, limits: {concurent: 1}}
      - {name: elevenlabs}
      - {name: deepgram, language: de}
      - {name: deepgram, language: de, model: aura-2-julius-de, mip_opt_out: true}
";
    with_channels(channels).finds(&[
        "error config.invalid_value integrations.yml:4 | lists no engine",
        "error config.invalid_value integrations.yml:6 | `model` is missing",
        "error config.invalid_value integrations.yml:7 | `voice` is missing",
        "error config.invalid_value integrations.yml:8 | `concurrent`",
        "error config.invalid_value integrations.yml:9 | `voice` is missing",
        "error config.invalid_value integrations.yml:10 | `voice` is missing",
    ]);
}

#[test]
fn a_retention_is_in_days_or_hours() {
    let keeping = |time| with_channels(&format!("  rest:\nstore: {{retention: {time}}}\n"));
    for time in ["90", "90m", "3 months", "1y", "7776000 seconds", "0.5h"] {
        keeping(time).finds(&["error config.invalid_value integrations.yml:4 | in days or hours"]);
    }
    for time in ["2d", "2 days", "48h"] {
        assert_eq!(keeping(time).finds(&[]).integrations.store.retention, Some(Duration::from_secs(172_800)));
    }
}
