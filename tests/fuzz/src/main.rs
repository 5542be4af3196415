//! `PARSER` names what is fuzzed, and `PROJECT` a copy of a project to write skills into. Run it with `make fuzz`.
#![no_main]

use maestro_config::{Loaded, Project};
use std::path::Path;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match std::env::var("PARSER").expect("PARSER is set").as_str() {
        "conditions" => maestro_config::fuzz::condition(&String::from_utf8_lossy(input)),
        "skills" => skill(Path::new(&std::env::var("PROJECT").expect("PROJECT is set")), input),
        carrier => maestro_channels::fuzz::frames(carrier, input),
    }
});

fn skill(folder: &Path, input: &[u8]) {
    std::fs::write(folder.join("skills/order/skill.md"), input).expect("the copy is ours");
    let Loaded { project, diagnostics } = Project::load(folder, None);
    diagnostics.render(&project.root);
}
