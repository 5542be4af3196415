//! `maestro init`

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, File, include_dir};
use std::path::{Path, PathBuf};

static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/template");

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write into
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Arguments { dir }: Arguments) -> Result<()> {
    let files: Vec<_> =
        files(&TEMPLATE).into_iter().map(|file| (target(&dir, file), file.contents())).collect();
    let taken = files.iter().filter(|(path, _)| path.symlink_metadata().is_ok());
    let taken: Vec<_> = taken.map(|(path, _)| path.display().to_string()).collect();
    ensure!(
        taken.is_empty(),
        "nothing was written, since it would overwrite {}; choose another folder",
        taken.join(", ")
    );
    for (path, contents) in files {
        let written = std::fs::create_dir_all(path.parent().unwrap_or(&dir))
            .and_then(|()| std::fs::write(&path, contents));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("Wrote a project in {}. In that folder, try:\n", dir.display());
    println!("  maestro chat     talk to it here\n  maestro check    look for mistakes after an edit");
    println!("  maestro test     run its scripted tests\n  maestro run      serve its channels");
    Ok(())
}

pub fn files<'a>(folder: &'a Dir<'a>) -> Vec<&'a File<'a>> {
    let folders = folder.dirs().filter(|folder| !is_left_by_a_run(folder.path()));
    folder.files().chain(folders.flat_map(files)).collect()
}

/// Running the template where it lies leaves these, and a build then embeds them.
fn is_left_by_a_run(folder: &Path) -> bool {
    folder.ends_with("__pycache__") || folder.ends_with(".maestro")
}

/// Under its real name, `.gitignore` would apply to the template itself.
fn target(dir: &Path, file: &File) -> PathBuf {
    dir.join(if file.path() == Path::new("gitignore") { Path::new(".gitignore") } else { file.path() })
}
