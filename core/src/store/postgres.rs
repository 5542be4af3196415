//! What is particular to PostgreSQL: connecting, locks between nodes, and notifications.

use super::database::LockKey;
use super::{Result, StoreError};
use maestro_providers::tls;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config, NoTls, Statement};
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};
use tokio_postgres_rustls::MakeRustlsConnect;

/// The server ends the session of a node that is frozen or cut off, and that frees its locks.
const SESSION: &str = "
    SET idle_session_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s';
    SET work_mem = '64MB'; SET jit = off; SET client_min_messages = warning";
pub const PING_EVERY: Duration = Duration::from_secs(2);
/// Most work cannot be repeated, so after this long it is first asked whether the server is still there.
const TRUST_FOR: Duration = Duration::from_millis(100);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const PEER_DEADLINE: Duration = Duration::from_secs(15);
/// Work waits this long for a server that is restarting. Later in an outage, it fails at once.
const OUTAGE_GRACE: Duration = Duration::from_secs(10);
const CONNECT_AGAIN_AFTER: Duration = Duration::from_millis(100);
const UNFIT_URL: &str = "`store.url` must be like postgres://user:password@host/database, with the password \
                         percent-encoded, and with no client certificate or unknown option";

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
        let (rest, authority) = without_authority(url.trim());
        // The parser's message could quote the password.
        let unfit = |_| StoreError(UNFIT_URL.into());
        let mut config: Config = rest.parse().map_err(unfit)?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
            config.ssl_mode(if is_local && authority.is_none() {
                SslMode::Disable
            } else {
                SslMode::Require
            });
        }
        config.application_name("maestro").connect_timeout(CONNECT_DEADLINE);
        config.tcp_user_timeout(PEER_DEADLINE).keepalives_idle(PING_EVERY).keepalives_interval(PING_EVERY);
        let tls = (config.get_ssl_mode() != SslMode::Disable)
            .then(|| tls::client(authority.as_deref()).map(MakeRustlsConnect::new))
            .transpose();
        let source = authority.as_deref().unwrap_or("the system");
        let tls =
            tls.map_err(|error| StoreError(format!("cannot use the certificates of {source}: {error}")))?;
        Ok(Self { url: url.into(), config, tls })
    }

    pub fn connect(&self) -> Result<Postgres> {
        let mut client = match self.tls.clone() {
            Some(tls) => self.config.connect(tls).map_err(|error| {
                let hint =
                    "TLS is required; `sslrootcert=FILE` names a private CA, and `sslmode=disable` does without";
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

/// The driver knows neither `sslrootcert`, whose file is given back, nor the modes that verify. Ours always does.
fn without_authority(url: &str) -> (String, Option<String>) {
    let Some((place, query)) = url.split_once('?') else { return (url.into(), None) };
    let mut options = url::form_urlencoded::parse(query.as_bytes());
    let file =
        options.find(|(name, file)| name == "sslrootcert" && file != "system").map(|(_, file)| file.into());
    let others =
        query.split('&').filter(|option| !option.starts_with("sslrootcert=")).map(|option| match option {
            "sslmode=verify-full" | "sslmode=verify-ca" => "sslmode=require",
            other => other,
        });
    (format!("{place}?{}", Vec::from_iter(others).join("&")), file)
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
        let is_due = self.pinged_at.elapsed() >= TRUST_FOR;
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
        self.pinged_at = Instant::now() - if answers { Duration::ZERO } else { TRUST_FOR };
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
