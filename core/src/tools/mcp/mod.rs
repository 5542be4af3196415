//! Tools on MCP servers, over streamable HTTP.

mod auth;

use super::outcome;
use crate::event::ToolOutcome;
use crate::model::{ToolSpec, http};
use auth::Auth;
use futures_util::future::join_all;
use indexmap::IndexMap;
use maestro_config::{Diagnostics, Env, McpServer, Project};
use reqwest::{Client, Url};
use rmcp::model::{CallToolRequestParams, CallToolResult, ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// Covers the ten seconds for which an older server may ignore the probe for the newer protocol.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONCURRENT_CALLS: usize = 256;

/// A server's tools by name.
pub type Listing = IndexMap<String, ToolSpec>;

pub struct Server {
    name: String,
    url: Url,
    client: Client,
    auth: Auth,
    pub tool_timeout: Option<Duration>,
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    service: RunningService<RoleClient, ()>,
    renew_at: Option<Instant>,
}

/// Connects to each server that a skill imports from, and lists its tools. Both maps are by server name.
pub async fn connect_all(
    project: &Project,
    diagnostics: &mut Diagnostics,
) -> (HashMap<String, Arc<Server>>, HashMap<String, Listing>) {
    let imports = || project.skills.values().flat_map(|skill| &skill.imports);
    let declared = project.integrations.mcp_servers.iter();
    let used =
        declared.filter(|server| imports().any(|import| import.mcp_server.as_ref() == Some(&server.name)));
    let attempts = used.map(|settings| async move {
        let connected = async {
            let server = Server::new(settings, &project.env)?;
            let listing = timeout(CONNECT_TIMEOUT, server.list()).await.map_err(|_| no_answer())??;
            Ok::<_, String>((server, listing))
        };
        (settings, connected.await)
    });
    let (mut servers, mut listings) = (HashMap::new(), HashMap::new());
    for (McpServer { name, at, .. }, connected) in join_all(attempts).await {
        match connected {
            Ok((server, listing)) => {
                servers.insert(name.clone(), Arc::new(server));
                listings.insert(name.clone(), listing);
            }
            Err(reason) => diagnostics.error(
                "tools.mcp_unavailable",
                at,
                format!("cannot use the MCP server `{name}`: {reason}"),
                "Start the server, or correct its `url` and credentials.",
            ),
        }
    }
    (servers, listings)
}

impl Server {
    fn new(settings: &McpServer, env: &Env) -> Result<Self, String> {
        let url = http::parse_url(&settings.url.resolve(env).map_err(|missing| missing.to_string())?)?;
        Ok(Self {
            name: settings.name.clone(),
            client: http::client(&url)?,
            url,
            auth: Auth::new(&settings.auth, env)?,
            tool_timeout: settings.tool_timeout,
            session: Mutex::default(),
        })
    }

    async fn list(&self) -> Result<Listing, String> {
        let tools =
            self.session().await?.service.list_all_tools().await.map_err(|error| self.describe(&error))?;
        let specs = tools.into_iter().map(|tool| {
            let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
            // Some providers refuse an object without it.
            parameters.entry("properties").or_insert(json!({}));
            let description = tool.description.unwrap_or_default().into_owned();
            (
                tool.name.to_string(),
                ToolSpec { name: tool.name.into(), description, parameters: parameters.into() },
            )
        });
        Ok(specs.collect())
    }

    /// Sends the call once. rmcp repeats it only after a 404 for the session, which means that it did not run.
    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> ToolOutcome {
        let blame = |reason: String| format!("the MCP server `{}`: {reason}", self.name);
        let session = match self.session().await {
            Ok(session) => session,
            Err(reason) => return ToolOutcome::Crashed(blame(reason)),
        };
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let error = match session.service.call_tool(request).await {
            Ok(result) => return outcome::judge(value_of(result)),
            Err(error) => error,
        };
        // The server may have been replaced, or the token revoked. Calls under way keep the old session.
        self.session.lock().await.take_if(|current| Arc::ptr_eq(current, &session));
        let outcome = if never_started(&error) { ToolOutcome::Crashed } else { ToolOutcome::Unknown };
        outcome(blame(self.describe(&error)))
    }

    async fn session(&self) -> Result<Arc<Session>, String> {
        let mut current = self.session.lock().await;
        let usable = |session: &&Arc<Session>| {
            !session.service.is_transport_closed() && session.renew_at.is_none_or(|at| Instant::now() < at)
        };
        if let Some(session) = current.as_ref().filter(usable) {
            return Ok(session.clone());
        }
        let session = timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(|_| no_answer())??;
        Ok(current.insert(Arc::new(session)).clone())
    }

    async fn connect(&self) -> Result<Session, String> {
        let credential = self.auth.credential().await?;
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(credential.headers)
            .max_concurrent_requests(MAX_CONCURRENT_CALLS)
            .reinit_on_expired_session(true);
        let transport = StreamableHttpClientTransport::with_client(self.client.clone(), config);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let service = ().serve_with_lifecycle(transport, lifecycle).await;
        Ok(Session {
            service: service.map_err(|error| self.describe_refusal(&error))?,
            renew_at: credential.renew_at,
        })
    }

    fn describe_refusal(&self, error: &ClientInitializeError) -> String {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => self.describe_refusal(fallback),
            ClientInitializeError::TransportError { error, .. } => self.describe_transport(error),
            error => self.safe_to_log(error),
        }
    }

    fn describe(&self, error: &ServiceError) -> String {
        match error {
            ServiceError::TransportSend(error) => self.describe_transport(error),
            error => self.safe_to_log(error),
        }
    }

    fn describe_transport(&self, error: &DynamicTransportError) -> String {
        match http_error(error) {
            Some(StreamableHttpError::Client(error)) => self.safe_to_log(error),
            _ => self.safe_to_log(&*error.error),
        }
    }

    /// Some servers take their key in the URL.
    fn safe_to_log(&self, error: &dyn std::error::Error) -> String {
        let text = http::causes(error).replace(self.url.as_str(), &self.url.origin().ascii_serialization());
        crate::vault::redact_reason(&text)
    }
}

fn no_answer() -> String {
    format!("it did not answer within {CONNECT_TIMEOUT:?}")
}

fn http_error(error: &DynamicTransportError) -> Option<&StreamableHttpError<reqwest::Error>> {
    error.error.downcast_ref()
}

fn never_started(error: &ServiceError) -> bool {
    match error {
        ServiceError::McpError(error) => {
            [ErrorCode::INVALID_PARAMS, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND]
                .contains(&error.code)
        }
        ServiceError::TransportSend(error) => match http_error(error) {
            Some(StreamableHttpError::Client(error)) => error.is_connect(),
            Some(StreamableHttpError::HttpStatus(error)) => matches!(error.status, 401 | 403 | 429),
            Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => true,
            _ => false,
        },
        _ => false,
    }
}

fn value_of(result: CallToolResult) -> Value {
    let texts = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str()));
    let text = Vec::from_iter(texts).join("\n");
    if result.is_error == Some(true) {
        return json!({"error": text});
    }
    let parsed = || serde_json::from_str(&text).ok().filter(Value::is_object);
    result.structured_content.filter(|value| !value.is_null()).or_else(parsed).unwrap_or_else(|| text.into())
}
