//! `maestro test`

use crate::scenarios::{self, Verdict, report};
use crate::startup::{self, BadConfiguration, Source};
use anyhow::{Context, Result, ensure};
use maestro_config::{Case, Suite, UserPart};
use maestro_core::EmbeddingCache;
use maestro_core::store::Store;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Run only the tests whose name or file holds this text
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// How often to run each scenario. It passes only if every run does
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub async fn run(Arguments { source, only, runs, junit }: Arguments) -> Result<ExitCode> {
    ensure!(
        !source.dir.is_file(),
        "give a project's folder; to run one file's tests, write `--only {}`",
        source.dir.file_name().unwrap_or_default().display()
    );
    let (project, tools) = startup::prepare(source.load().await?, false).await?;
    tools.shutdown().await;
    let (suite, diagnostics) = Suite::load(&project);
    eprint!("{}", diagnostics.render(&project.root));
    ensure!(
        !diagnostics.has_errors(),
        BadConfiguration("no test was run, because of the errors above".into())
    );
    let is_chosen =
        |case: &&Case| case.name.contains(&only) || case.at.file.to_string_lossy().contains(&only);
    let embeddings = EmbeddingCache::new(Store::in_memory().await?);
    let mut results = Vec::new();
    for case in suite.cases.iter().filter(is_chosen) {
        for _ in 0..if is_scenario(case) { runs } else { 1 } {
            let verdict = scenarios::run(&source, &suite, case, &embeddings).await;
            println!("{}", report::headline(case, &verdict));
            if !verdict.failures.is_empty() {
                println!("{}", report::details(&verdict));
            }
            results.push((case, verdict));
        }
    }
    ensure!(!suite.cases.is_empty(), "found no test to run in tests/ or eval/scenarios/");
    ensure!(!results.is_empty(), "found no test whose name or file holds `{only}`");
    if let Some(file) = junit {
        write(&file, &report::junit(&results))?;
    }
    keep_scenario_runs(&project.root, &results)?;
    let failed = results.iter().filter(|(_, verdict)| !verdict.failures.is_empty()).count();
    println!("{} passed, {failed} failed", results.len() - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_scenario(case: &Case) -> bool {
    case.exchanges.iter().any(|exchange| matches!(exchange.user, UserPart::Simulated(_)))
}

/// A simulated conversation differs each time, so even one that passed is worth reading.
fn keep_scenario_runs(root: &Path, results: &[(&Case, Verdict)]) -> Result<()> {
    let folder =
        root.join("eval/results").join(jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%SZ").to_string());
    let mut summary = String::new();
    for ((case, verdict), number) in results.iter().filter(|(case, _)| is_scenario(case)).zip(1..) {
        let headline = report::headline(case, verdict);
        write(
            &folder.join(format!("run_{number}.txt")),
            &format!("{headline}\n{}", report::details(verdict)),
        )?;
        summary += &format!("run_{number}.txt  {headline}\n");
    }
    if !summary.is_empty() {
        write(&folder.join("summary.txt"), &summary)?;
        println!("The scenarios' transcripts are in {}", folder.display());
    }
    Ok(())
}

fn write(file: &Path, text: &str) -> Result<()> {
    let written =
        file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, text));
    written.with_context(|| format!("cannot write {}", file.display()))
}
