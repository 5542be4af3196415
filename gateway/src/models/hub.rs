//! Downloads from Hugging Face, or from the mirror that `HF_ENDPOINT` names.

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use maestro_config::Env;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::time::Duration;

/// The default models' files, as `sha256sum` lists them.
const CHECKSUMS: &str = include_str!("checksums.txt");
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const STALL_DEADLINE: Duration = Duration::from_secs(120);

pub struct Hub {
    endpoint: String,
}

impl Hub {
    pub fn new(env: &Env) -> Self {
        Self { endpoint: env.get("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()) }
    }

    /// Does nothing if `path` exists.
    pub async fn fetch(&self, repository: &str, file: &str, path: &Path) -> Result<()> {
        if path.exists() {
            return Ok(());
        }
        let name = format!("{repository}/{file}");
        let url = format!("{}/{repository}/resolve/main/{file}", self.endpoint.trim_end_matches('/'));
        let scratch = super::scratch_beside(path)?;
        let partial = scratch.path().join("download");
        download(&url, &name, &partial).await.with_context(|| format!("cannot fetch {name}"))?;
        verify(&name, &partial)?;
        Ok(std::fs::rename(partial, path)?)
    }
}

async fn download(url: &str, name: &str, path: &Path) -> Result<()> {
    let client =
        maestro_providers::http::builder().connect_timeout(CONNECT_DEADLINE).read_timeout(STALL_DEADLINE);
    // A mirror's address may hold a password.
    let response = client.build()?.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let size = response.content_length().unwrap_or(0);
    let style = ProgressStyle::with_template("{bar:24} {bytes:>10} of {total_bytes:10} {wide_msg}")?;
    let bar = ProgressBar::new(size).with_style(style).with_message(name.to_owned());
    if bar.is_hidden() {
        eprintln!("Fetching {name} ({})", HumanBytes(size));
    }
    let mut file = File::create(path)?;
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish();
    Ok(file.sync_all()?)
}

/// Passes a file that has no pinned checksum.
pub fn verify(name: &str, path: &Path) -> Result<()> {
    let mut pinned = CHECKSUMS.lines().filter_map(|line| line.split_once("  "));
    let Some((expected, _)) = pinned.find(|(_, pinned)| *pinned == name) else { return Ok(()) };
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 20, File::open(path)?), Sha256::new());
    while let block @ [_, ..] = reader.fill_buf()? {
        let length = block.len();
        hash.update(block);
        reader.consume(length);
    }
    let found = hex::encode(hash.finalize());
    ensure!(found == expected, "{name} arrived damaged or changed: its SHA-256 is {found}, not {expected}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    /// Fetches from a hub that gives `response`. Returns the outcome and what is left in the folder.
    async fn fetch(repository: &str, response: &'static str) -> (Result<()>, Vec<String>) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hub = Hub { endpoint: format!("http://{}/", listener.local_addr().unwrap()) };
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
            socket.write_all(response.as_bytes()).await.unwrap();
        });
        let folder = tempfile::tempdir().unwrap();
        let outcome = hub.fetch(repository, "vocab.json", &folder.path().join("vocab.json")).await;
        let files =
            folder.path().read_dir().unwrap().map(|entry| std::fs::read_to_string(entry.unwrap().path()));
        (outcome, files.map(Result::unwrap).collect())
    }

    const WHOLE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";

    #[tokio::test]
    async fn a_whole_file_is_kept() {
        let (outcome, files) = fetch("someone/model", WHOLE).await;
        outcome.unwrap();
        assert_eq!(files, ["{}"]);
    }

    #[tokio::test]
    async fn a_changed_cut_or_refused_download_leaves_nothing() {
        for (repository, response, cause) in [
            ("openai/whisper-base", WHOLE, "damaged or changed"),
            ("someone/model", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", "cannot fetch someone/model"),
            ("someone/model", "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "404"),
        ] {
            let (outcome, files) = fetch(repository, response).await;
            let error = format!("{:#}", outcome.unwrap_err());
            assert!(error.contains(cause), "{error}");
            assert!(files.is_empty());
        }
    }
}
