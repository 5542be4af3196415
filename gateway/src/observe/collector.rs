//! Sends spans by OTLP, over HTTP or gRPC.

use crate::startup::BadConfiguration;
use anyhow::{Result, anyhow, ensure};
use base64::prelude::*;
use maestro_config::{Collector, Env, Setting, Tracing};
use maestro_core::model::http;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

const HTTP_PATH: &str = "/v1/traces";
const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

pub struct Client {
    client: reqwest::Client,
    url: reqwest::Url,
    is_grpc: bool,
}

impl Client {
    pub fn new(tracing: &Tracing, env: &Env) -> Result<Self> {
        let value = |setting: &Setting| {
            setting.resolve(env).map(|value| value.trim().trim_end_matches('/').to_owned())
        };
        let (mut headers, mut is_grpc) = (Vec::new(), false);
        let (address, url) = match &tracing.collector {
            Collector::Langfuse { host, public_key, private_key } => {
                let keys = BASE64_STANDARD.encode(format!("{}:{}", value(public_key)?, value(private_key)?));
                headers = vec![
                    ("authorization", format!("Basic {keys}")),
                    ("x-langfuse-ingestion-version", "4".into()),
                ];
                (host, format!("{}/api/public/otel{HTTP_PATH}", value(host)?))
            }
            Collector::Otlp { endpoint, insecure, headers: written } => {
                for (name, setting) in written {
                    headers.push((name, setting.resolve(env)?));
                }
                let address = value(endpoint)?;
                is_grpc = !address.contains("://");
                (
                    endpoint,
                    match is_grpc {
                        true => {
                            format!("{}://{address}{GRPC_PATH}", if *insecure { "http" } else { "https" })
                        }
                        false => format!("{}{HTTP_PATH}", address.trim_end_matches(HTTP_PATH)),
                    },
                )
            }
        };
        let unfit = |what: &str| {
            BadConfiguration(format!("{}:{}: tracing has {what}", address.at.file.display(), address.at.line))
        };
        headers.push((
            "content-type",
            if is_grpc { "application/grpc" } else { "application/x-protobuf" }.into(),
        ));
        headers.extend(is_grpc.then(|| ("te", "trailers".into())));
        let header = |(name, value): (&str, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers: Option<HeaderMap> = headers.into_iter().map(header).collect();
        let builder =
            reqwest::Client::builder().timeout(tracing.timeout).redirect(reqwest::redirect::Policy::none());
        let builder =
            builder.default_headers(headers.ok_or_else(|| unfit("a header that HTTP does not allow"))?);
        let url = http::parse_url(&url).map_err(|_| unfit("an address that is not valid"))?;
        Ok(Self {
            client: if is_grpc { builder.http2_prior_knowledge() } else { builder }.build()?,
            url,
            is_grpc,
        })
    }

    pub async fn send(&self, request: &ExportTraceServiceRequest) -> Result<()> {
        // gRPC puts a flag for compression and the length before a message.
        let frame = [[0].as_slice(), &(request.encoded_len() as u32).to_be_bytes()].concat();
        let mut body = if self.is_grpc { frame } else { Vec::new() };
        request.encode(&mut body)?;
        let response = self.client.post(self.url.clone()).body(body).send().await;
        let response = response.map_err(|error| anyhow!(http::describe(error)))?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let status = response.headers().get("grpc-status").filter(|status| *status != "0");
        ensure!(status.is_none(), "it answered with the gRPC status {status:?}");
        Ok(())
    }
}
