//! Keeps the search index up to date, and deletes what `store.retention` no longer allows to be kept.

use anyhow::Result;
use maestro_core::Agent;
use maestro_core::store::Place;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, SystemTime};

const SWEEP_EVERY: Duration = Duration::from_secs(600);
const INDEX_EVERY: Duration = Duration::from_secs(5);
/// A conversation is indexed once it has been quiet for this long, and not after each of its turns.
const QUIET_MS: i64 = 20_000;
/// An event's time may be well before its commit, and another node's clock may differ.
const OVERLAP_MS: i64 = 60_000;

pub async fn keep_up(agent: Agent) {
    loop {
        if let Err(error) = sweep(&agent).await {
            tracing::error!("old data could not be deleted, and it will be tried again: {error:#}");
        }
        _ = tokio::time::timeout(SWEEP_EVERY, keep_indexing(&agent)).await;
    }
}

async fn keep_indexing(agent: &Agent) {
    let mut since = 0;
    loop {
        let until = jiff::Timestamp::now().as_millisecond() - QUIET_MS;
        match agent.index_between(since, until).await {
            Ok(()) => since = until - OVERLAP_MS,
            Err(error) => tracing::debug!("conversations cannot be indexed for now: {error}"),
        }
        tokio::time::sleep(INDEX_EVERY).await;
    }
}

async fn sweep(agent: &Agent) -> Result<()> {
    agent.store().forget_notes().await?;
    apply_retention(agent).await?;
    Ok(agent.store().scrub().await?)
}

async fn apply_retention(agent: &Agent) -> Result<()> {
    let Some(retention) = agent.project().integrations.store.retention else { return Ok(()) };
    let cutoff = SystemTime::now() - retention;
    let conversations =
        agent.store().forget_before(jiff::Timestamp::try_from(cutoff)?.as_millisecond()).await?;
    let recordings = delete_older(&agent.project().recordings_dir(), "wav", cutoff).await?;
    let backups = delete_older(&Place::of(agent.project())?.backups(), "db", cutoff).await?;
    if conversations + recordings + backups > 0 {
        tracing::info!(conversations, recordings, backups, "deleted what is older than `store.retention`");
    }
    Ok(())
}

async fn delete_older(folder: &Path, extension: &str, cutoff: SystemTime) -> Result<u64> {
    let mut files = match tokio::fs::read_dir(folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
        files => files?,
    };
    let mut deleted = 0;
    while let Some(file) = files.next_entry().await? {
        if file.path().extension().is_some_and(|it| it == extension)
            && file.metadata().await?.modified()? < cutoff
        {
            tokio::fs::remove_file(file.path()).await?;
            deleted += 1;
        }
    }
    Ok(deleted)
}
