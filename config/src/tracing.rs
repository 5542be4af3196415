//! Where traces go.

use crate::Setting;
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Tracing {
    pub collector: Collector,
    /// Whether spans carry what was said, masked.
    pub capture_content: bool,
    /// The share of conversations that are traced.
    pub sample_rate: f64,
    pub timeout: Duration,
    pub service_name: String,
    pub environment: Option<Setting>,
    pub release: Option<Setting>,
}

#[derive(Debug, Clone)]
pub enum Collector {
    Langfuse {
        host: Setting,
        public_key: Setting,
        private_key: Setting,
    },
    Otlp {
        /// A URL takes HTTP, and a bare `host:port` gRPC.
        endpoint: Setting,
        /// gRPC without TLS.
        insecure: bool,
        headers: Vec<(String, Setting)>,
    },
}

impl Tracing {
    pub fn settings(&self) -> Vec<&Setting> {
        let own = match &self.collector {
            Collector::Langfuse { host, public_key, private_key } => vec![host, public_key, private_key],
            Collector::Otlp { endpoint, headers, .. } => {
                headers.iter().map(|(_, it)| it).chain([endpoint]).collect()
            }
        };
        own.into_iter().chain(&self.environment).chain(&self.release).collect()
    }
}
