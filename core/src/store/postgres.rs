//! What is particular to PostgreSQL: connecting, locks between nodes, and notifications.

use super::database::LockKey;
use super::{Result, StoreError};
use postgres::config::{Host, SslMode};
use postgres::{Client, Config, NoTls, Statement};
use rustls_platform_verifier::BuilderVerifierExt;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};
use tokio_postgres_rustls::MakeRustlsConnect;

/// The server ends the session of a node that is frozen or cut off, and that frees its locks.
const SESSION: &str = "
    SET idle_session_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s';
    SET client_min_messages = warning";
pub const PING_EVERY: Duration = Duration::from_secs(2);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const PEER_DEADLINE: Duration = Duration::from_secs(15);
/// Work waits this long for a server that is restarting. Later in an outage, it fails at once.
const OUTAGE_GRACE: Duration = Duration::from_secs(10);
const CONNECT_AGAIN_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Server {
    url: String,
    config: Config,
    tls: Option<MakeRustlsConnect>,
}

pub struct Postgres {
    pub client: Client,
    server: Server,
    statements: HashMap<String, Statement>,
    /// Those of this session.
    locks: HashSet<LockKey>,
    pinged_at: Instant,
    down_since: Option<Instant>,
}

impl PartialEq for Server {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

impl Server {
    /// Another machine is reached by verified TLS, unless the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim().replace("sslmode=verify-full", "sslmode=require");
        // The parser's message could quote the password.
        let unfit = |_| StoreError("`store.url` must be like postgres://user:password@host/database".into());
        let mut config: Config = url.parse().map_err(unfit)?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        config.application_name("maestro").connect_timeout(CONNECT_DEADLINE);
        config.tcp_user_timeout(PEER_DEADLINE).keepalives_idle(PING_EVERY).keepalives_interval(PING_EVERY);
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds without further tools"
        )]
        let builder =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = || builder.with_safe_default_protocol_versions()?.with_platform_verifier();
        let tls = (config.get_ssl_mode() != SslMode::Disable).then(tls).transpose();
        let tls = tls.map_err(|error| StoreError(error.to_string()))?;
        Ok(Self { url, config, tls: tls.map(|tls| MakeRustlsConnect::new(tls.with_no_client_auth())) })
    }

    pub fn connect(&self) -> Result<Postgres> {
        let mut client = match self.tls.clone() {
            Some(tls) => self.config.connect(tls).map_err(|error| {
                let hint =
                    "TLS is required; SSL_CERT_FILE names a private CA, and `sslmode=disable` does without";
                StoreError(format!("{} ({hint})", StoreError::from(error)))
            })?,
            None => self.config.connect(NoTls)?,
        };
        client.batch_execute(SESSION)?;
        let (statements, locks, down_since) = Default::default();
        Ok(Postgres {
            client,
            server: self.clone(),
            statements,
            locks,
            pinged_at: Instant::now(),
            down_since,
        })
    }
}

impl Postgres {
    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(&sql.replace('?', "$"))?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Keeps the session alive, or starts another, which holds no lock.
    pub fn stay_connected(&mut self) -> Result<()> {
        let is_due = self.pinged_at.elapsed() >= PING_EVERY;
        if !self.client.is_closed() && (!is_due || self.answers()) {
            return Ok(());
        }
        self.locks.clear();
        let down_since = *self.down_since.get_or_insert_with(|| {
            tracing::warn!("a connection to PostgreSQL was lost, and is being opened again");
            Instant::now()
        });
        loop {
            match self.server.connect() {
                Ok(connected) => {
                    *self = connected;
                    return Ok(());
                }
                Err(error) if down_since.elapsed() > OUTAGE_GRACE => return Err(error),
                Err(_) => std::thread::sleep(CONNECT_AGAIN_AFTER),
            }
        }
    }

    pub fn answers(&mut self) -> bool {
        let answers = self.client.is_valid(PEER_DEADLINE).is_ok();
        // After a failure, the next use asks again.
        self.pinged_at = Instant::now() - if answers { Duration::ZERO } else { PING_EVERY };
        answers
    }

    pub fn try_lock(&mut self, key: LockKey) -> Result<bool> {
        if !self.locks.contains(&key) && self.ask("SELECT pg_try_advisory_lock(?1)", key)? {
            self.locks.insert(key);
        }
        Ok(self.locks.contains(&key))
    }

    pub fn unlock(&mut self, key: LockKey) -> Result<()> {
        if self.locks.remove(&key) {
            self.ask("SELECT pg_advisory_unlock(?1)", key)?;
        }
        Ok(())
    }

    /// Sent when the transaction commits.
    pub fn notify(&mut self, topic: &str, notices: Vec<String>) -> Result<()> {
        let statement = self.prepare("SELECT pg_notify(?1, notice) FROM unnest(?2::text[]) AS notice")?;
        Ok(self.client.execute(&statement, &[&topic, &notices]).map(drop)?)
    }

    fn ask(&mut self, sql: &str, LockKey(key): LockKey) -> Result<bool> {
        let statement = self.prepare(sql)?;
        Ok(self.client.query_one(&statement, &[&key])?.try_get(0)?)
    }
}

impl From<postgres::Error> for StoreError {
    fn from(error: postgres::Error) -> Self {
        // The server's details may quote a row.
        Self(match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(refusal), _) => refusal.message().into(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        })
    }
}
