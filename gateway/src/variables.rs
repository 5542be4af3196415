//! Finds every variable that a start needs and lacks, so that they can be named in one go.

use maestro_config::{
    Channels, McpAuth, MissingVariable, ModelSettings, Project, Provider, Setting, VoiceChannel,
};

pub fn missing(project: &Project, serves_channels: bool) -> Vec<MissingVariable> {
    let mut missing: Vec<MissingVariable> = Vec::new();
    let mut env = project.env.clone();
    let webhook = project.integrations.end_webhook.iter().filter(|_| serves_channels);
    let channels = if serves_channels { of_channels(&project.integrations.channels) } else { Vec::new() };
    let served = channels.into_iter().chain(webhook.flat_map(|webhook| [&webhook.url, &webhook.secret]));
    let tracing = project.integrations.tracing.iter().filter(|_| serves_channels);
    let served = served.chain(tracing.flat_map(|tracing| tracing.settings()));
    let destinations = project.integrations.transfers.values().map(|destination| &destination.to);
    let takes_calls = serves_channels && !project.integrations.channels.voice.is_empty();
    let served = served.chain(destinations.filter(|_| takes_calls));
    for setting in of_models(project).chain(of_mcp_servers(project)).chain(served) {
        // A setting stops at its first missing variable, so each is filled in to find the next.
        while let Err(variable) = setting.resolve(&env) {
            env = env.with(&variable.name, "unset");
            missing.push(variable);
        }
    }
    missing
}

fn of_models(project: &Project) -> impl Iterator<Item = &Setting> {
    let settings = &project.integrations;
    let is_hosted = |model: &&ModelSettings| model.provider != Provider::Builtin;
    let generates = settings.llm.first().is_some_and(|model| is_hosted(&model));
    let mut variants = project.responses.values().flat_map(|response| response.all_variants());
    let rephrases = generates && variants.any(|variant| variant.rephrase);
    let embeds = generates && !project.references.is_empty();
    let used = (settings.llm.iter().take_while(is_hosted))
        .chain(settings.rephraser.iter().take_while(is_hosted).filter(move |_| rephrases))
        .chain(settings.embeddings.first().filter(is_hosted).filter(|_| embeds));
    used.flat_map(|model| {
        [&model.api_base, &model.api_key, &model.api_version].into_iter().flatten().chain([&model.model])
    })
}

fn of_mcp_servers(project: &Project) -> impl Iterator<Item = &Setting> {
    project.integrations.mcp_servers.iter().flat_map(|server| match &server.auth {
        McpAuth::None => vec![&server.url],
        McpAuth::Header { value, .. } => vec![&server.url, value],
        McpAuth::OAuth { client_id, client_secret, token_url, .. } => {
            vec![&server.url, client_id, client_secret, token_url]
        }
    })
}

fn of_channels(channels: &Channels) -> Vec<&Setting> {
    let mut settings = Vec::new();
    for text in channels.text() {
        settings.extend([&text.token, &text.server_url].into_iter().flatten());
    }
    settings.extend(channels.socketio.iter().flat_map(|socketio| &socketio.jwt_key));
    if let Some(slack) = &channels.slack {
        let optional = [&slack.signing_secret, &slack.app_token, &slack.channel].into_iter().flatten();
        settings.extend([&slack.bot_token, &slack.api_base].into_iter().chain(optional));
    }
    settings.extend(channels.voice.iter().flat_map(VoiceChannel::settings));
    settings
}
