//! `mcp_servers:`.

use super::read_address;
use crate::load::yaml::{Field, Fields};
use crate::{McpAuth, McpServer, Setting};

const WEB: [&str; 2] = ["https", "http"];

pub fn read(section: Field) -> Vec<McpServer> {
    let mut servers = Vec::<McpServer>::new();
    for item in section.list() {
        let fields = item.fields();
        let name = fields.get("name").required("give the server a `name`, for skills to import from").text();
        let url = read_address(fields.get("url").required("add the server's `url`"), &WEB);
        fields.get("type").choice(&WEB.map(|kind| (kind, ())));
        let (auth, tool_timeout) = (read_auth(&fields), fields.get("tool_timeout").duration());
        let Some(name) = name else { continue };
        if servers.iter().any(|server| server.name == name) {
            item.error(format!("there is already an MCP server `{name}`"), "rename one of the two");
        }
        let url = url.unwrap_or_else(|| Setting::new("", item.at()));
        servers.push(McpServer {
            name,
            url,
            auth: auth.unwrap_or(McpAuth::None),
            tool_timeout,
            at: item.at(),
        });
    }
    servers
}

fn read_auth(fields: &Fields) -> Option<McpAuth> {
    let methods = ["token", "api_key", "oauth", "module"].map(|key| fields.get(key));
    let mut methods = methods.into_iter().filter(|method| method.is_written());
    let method = methods.next()?;
    if let Some(second) = methods.next() {
        let message = format!("a server cannot have both {} and {}", method.label(), second.label());
        second.key_error(message, "keep one of the two");
    }
    match method.name {
        "module" => {
            let message = "authentication by a Python `module` is not supported by this version";
            method.key_error(message, "use `token`, `api_key` or `oauth`");
            None
        }
        "oauth" => read_oauth(method),
        _ => read_header(method, fields),
    }
}

fn read_header(secret: Field, fields: &Fields) -> Option<McpAuth> {
    let name = fields.get("header_name").filled().text();
    let format =
        fields.get("header_format").parse("text that holds `{key}`, such as \"Bearer {key}\"", |text| {
            text.contains("{key}").then(|| text.to_owned())
        });
    let name = name.unwrap_or_else(|| "Authorization".into());
    let usual = if name.eq_ignore_ascii_case("authorization") { "Bearer {key}" } else { "{key}" };
    let secret = secret.setting()?;
    let value = Setting::new(format.as_deref().unwrap_or(usual).replace("{key}", &secret.raw), secret.at);
    Some(McpAuth::Header { name, value })
}

fn read_oauth(section: Field) -> Option<McpAuth> {
    let fields = section.filled().fields();
    let required = |key| fields.get(key).required("OAuth needs `client_id`, `client_secret` and `token_url`");
    let (client_id, client_secret) = (required("client_id").setting(), required("client_secret").setting());
    let (token_url, scope) = (read_address(required("token_url"), &WEB), fields.get("scope").text());
    Some(McpAuth::OAuth {
        client_id: client_id?,
        client_secret: client_secret?,
        token_url: token_url?,
        scope,
    })
}
