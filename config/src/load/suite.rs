//! Reads a project's tests. Names are checked, since an assertion that something misspelt never happens
//! could not fail.

use super::files::{Files, has_extension, peek};
use super::integrations::read_lone_model;
use super::report::Report;
use super::yaml::Field;
use crate::{
    Assertion, Case, Diagnostics, Exchange, Expectation, Location, MemoryKey, Occurrence, Project, Stage,
    Suite, UserPart, built_in,
};
use regex::Regex;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const INVALID: &str = "test.invalid";
const UNREAD: &str = "tests/dialogue_understanding";

#[derive(Clone, Copy)]
enum Kind {
    Skill(Stage),
    Action,
    Memory { happens: bool },
    Said { happens: bool },
    Sequence,
    Judged(&'static str),
}

const GROUNDED: &str = "The agent's reply states only what this source, or a tool's result, supports.";
const RELEVANT: &str = "The agent's reply is relevant to what the user asked.";
const KINDS: [(&str, Kind); 18] = [
    ("skill_activated", Kind::Skill(Stage::Started)),
    ("skill_completed", Kind::Skill(Stage::Completed)),
    ("skill_cancelled", Kind::Skill(Stage::Cancelled)),
    ("flow_started", Kind::Skill(Stage::Started)),
    ("flow_completed", Kind::Skill(Stage::Completed)),
    ("flow_cancelled", Kind::Skill(Stage::Cancelled)),
    ("tool_executed", Kind::Action),
    ("tool_called", Kind::Action),
    ("action_executed", Kind::Action),
    ("memory_was_set", Kind::Memory { happens: true }),
    ("memory_was_not_set", Kind::Memory { happens: false }),
    ("slot_was_set", Kind::Memory { happens: true }),
    ("slot_was_not_set", Kind::Memory { happens: false }),
    ("bot_uttered", Kind::Said { happens: true }),
    ("bot_did_not_utter", Kind::Said { happens: false }),
    ("sequencing", Kind::Sequence),
    ("generative_response_is_grounded", Kind::Judged(GROUNDED)),
    ("generative_response_is_relevant", Kind::Judged(RELEVANT)),
];

impl Suite {
    pub fn load(project: &Project) -> (Self, Diagnostics) {
        let report = Report::default();
        let (files, reader) = (Files { root: &project.root, report: &report }, Reader(project));
        let mut suite = Self::default();
        for path in yaml_files(&files, "tests").into_iter().filter(|path| holds_tests(&files, path)) {
            suite.cases.extend(reader.test_cases(files.yaml(&path, INVALID).root()));
        }
        for path in yaml_files(&files, "eval/scenarios") {
            suite.cases.extend(reader.scenario(files.yaml(&path, INVALID).root()));
        }
        {
            let conftest =
                files.optional_yaml(Path::new("eval/conftest.yml"), INVALID).with_variables(&project.env);
            let top = conftest.root().fields();
            let model = |key| Vec::from_iter(read_lone_model(top.get(key).fields().get("llm"), &project.env));
            (suite.simulator, suite.judge) = (model("simulation"), model("evaluation"));
        }
        if files.has(UNREAD) {
            let fix = "write them as assertions in tests/e2e/";
            report.warning("file.not_read", &Location::start_of(UNREAD), "these tests are not run", fix);
        }
        (suite, report.finish())
    }
}

/// Outside `tests/e2e/`, a file may as well be data for a tool's own tests.
fn holds_tests(files: &Files, path: &Path) -> bool {
    let has_cases = |text: String| text.lines().any(|line| line.starts_with("test_cases:"));
    path.starts_with("tests/e2e")
        || !path.starts_with(UNREAD) && peek(&files.root.join(path)).is_some_and(has_cases)
}

fn yaml_files(files: &Files, folder: &str) -> Vec<PathBuf> {
    files
        .walk(vec![folder.into()])
        .into_iter()
        .filter(|path| has_extension(path, "yml") || has_extension(path, "yaml"))
        .collect()
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Project);

impl Reader<'_> {
    fn test_cases(self, root: Field) -> Vec<Case> {
        let top = root.strict_fields();
        let (bundles, fixtures) =
            (top.get("metadata").listed_entries(), top.get("fixtures").listed_entries());
        let metadata = |name: Field| {
            let entries = named(name, &bundles).into_iter().flat_map(Field::listed_entries);
            entries.map(|entry| (entry.name.to_owned(), entry.json())).collect::<Map<_, _>>()
        };
        let case = |field: Field| {
            let fields = field.strict_fields();
            let name = fields.get("test_case").required("name the test");
            let of_case = metadata(fields.get("metadata"));
            let used = fields.get("fixtures").list().into_iter().filter_map(|name| named(name, &fixtures));
            let initial_values = used.flat_map(|fixture| self.initial_values(fixture)).collect();
            let exchange = |step: Field| {
                let step = step.strict_fields();
                let fix = "start each step with what the user says, and check the reply with `assertions: [bot_uttered: ...]`";
                let user = step.get("user").required(fix).text();
                let metadata = of_case.clone().into_iter().chain(metadata(step.get("metadata"))).collect();
                let assertions = self.assertions(step.get("assertions"));
                Some(Exchange { user: UserPart::Message(user?), metadata, assertions })
            };
            let exchanges = fields
                .get("steps")
                .required("list what the user says")
                .list()
                .into_iter()
                .filter_map(exchange)
                .collect();
            Some(Case { name: name.text()?, at: name.at(), initial_values, exchanges })
        };
        top.get("test_cases").required("list the tests").list().into_iter().filter_map(case).collect()
    }

    fn scenario(self, root: Field) -> Option<Case> {
        let top = root.strict_fields();
        let fields = top.get("scenario").required("put the scenario under this key").fields();
        let name = fields.get("name").required("name the scenario");
        let part = fields.get("simulation_context").required("tell the simulated user what to do").text();
        let setup = fields.get("setup").fields();
        let initial_values = self.initial_values(setup.get("initial_slots").or(setup.get("initial_memory")));
        let goals = fields.get("goals").required("give `criteria` or `assertions`").strict_fields();
        let mut assertions = self.assertions(goals.get("assertions"));
        assertions.extend(self.assertions(goals.get("expected_tools")));
        let criterion =
            |field: Field| Some(Assertion { expects: Expectation::Criterion(field.text()?), at: field.at() });
        assertions.extend(goals.get("criteria").list().into_iter().filter_map(criterion));
        let exchanges = vec![Exchange { user: UserPart::Simulated(part?), metadata: Map::new(), assertions }];
        Some(Case { name: name.text()?, at: name.at(), initial_values, exchanges })
    }

    fn initial_values(self, field: Field) -> Vec<(MemoryKey, Value)> {
        let entries = field.listed_entries().into_iter();
        entries
            .flat_map(|entry| {
                self.keys(entry, entry.name)
                    .into_iter()
                    .filter_map(move |key| Some((key.clone(), self.value(entry, &key)?)))
            })
            .collect()
    }

    fn assertions(self, list: Field) -> Vec<Assertion> {
        let read = |field: Field| {
            self.expectations(field)
                .into_iter()
                .map(move |expects| (expects, field.key_at()))
                .collect::<Vec<_>>()
        };
        list.listed_entries()
            .into_iter()
            .flat_map(read)
            .map(|(expects, at)| Assertion { expects, at })
            .collect()
    }

    fn expectations(self, field: Field) -> Vec<Expectation> {
        let Some((_, kind)) = KINDS.into_iter().find(|(name, _)| *name == field.name) else {
            let fix = field.report().suggest(field.name, KINDS.map(|(name, _)| name), "see docs/testing.md");
            field.key_error(format!("`{}` is not an assertion", field.name), fix);
            return Vec::new();
        };
        let field = field.required("say what is expected");
        let items = || if field.is_list() { field.list() } else { vec![field] };
        let (happens, occurrences): (bool, Vec<_>) = match kind {
            Kind::Skill(stage) => (true, Vec::from_iter(self.skill(field, stage))),
            Kind::Action => (
                true,
                items()
                    .into_iter()
                    .filter_map(|item| name_in(item, &["name", "tool_name"]).text())
                    .map(Occurrence::Action)
                    .collect(),
            ),
            Kind::Memory { happens } => {
                (happens, items().into_iter().filter_map(|item| self.memory(item)).collect())
            }
            Kind::Said { happens } => (happens, vec![self.said(field)]),
            Kind::Sequence => return vec![self.sequence(field)],
            Kind::Judged(criterion) => {
                let fields = field.fields();
                fields.unsupported(&["threshold", "utter_name", "utter_source"]);
                let source = fields.get("ground_truth").text().unwrap_or_default();
                return vec![Expectation::Criterion(format!("{criterion} {source}").trim_end().into())];
            }
        };
        occurrences
            .into_iter()
            .map(|one| if happens { Expectation::Sequence(vec![one]) } else { Expectation::Never(one) })
            .collect()
    }

    fn sequence(self, list: Field) -> Expectation {
        let mut sequence = Vec::new();
        for Assertion { expects, at } in self.assertions(list) {
            match expects {
                Expectation::Sequence(occurrences) => sequence.extend(occurrences),
                _ => list.report().error(
                    INVALID,
                    &at,
                    "only things that happen have an order",
                    "move it out of `sequencing`",
                ),
            }
        }
        Expectation::Sequence(sequence)
    }

    fn skill(self, field: Field, stage: Stage) -> Option<Occurrence> {
        let field = name_in(field, &["skill_id", "flow_id", "name"]);
        let id = field.text()?;
        let whole = self.0.skills.contains_key(&id).then_some((id.as_str(), None));
        let (skill, block) = whole
            .or_else(|| id.rsplit_once("__").map(|(skill, block)| (skill, Some(block))))
            .unwrap_or((&id, None));
        // `<skill>__main` is also the skill itself.
        let block = block.filter(|block| *block != "main");
        let known = self
            .0
            .skills
            .get(built_in::canonical(skill))
            .filter(|known| block.is_none_or(|block| known.blocks.contains_key(block)));
        if known.is_none() {
            unknown(field, "skill or block", &id, self.0.skills.keys().map(String::as_str));
        }
        Some(Occurrence::Skill { skill: known?.id.clone(), block: block.map(String::from), stage })
    }

    fn memory(self, field: Field) -> Option<Occurrence> {
        let (name, value) = if field.is_map() {
            let fields = field.strict_fields();
            (fields.get("name").required("name the entry"), fields.get("value"))
        } else {
            (field, field.without_value())
        };
        let keys = self.keys(name, &name.text()?);
        let value = keys
            .first()
            .filter(|_| value.is_written() && field.is_map())
            .and_then(|key| self.value(value, key));
        Some(Occurrence::MemorySet { keys, value })
    }

    fn keys(self, field: Field, name: &str) -> Vec<MemoryKey> {
        let qualified = self.0.resolve_entry("", name).filter(|_| name.contains('.')).map(|(key, _)| key);
        let keys: Vec<_> = self
            .0
            .memory
            .keys()
            .filter(|key| key.entry() == name || Some(*key) == qualified)
            .cloned()
            .collect();
        if keys.is_empty() {
            unknown(
                field,
                "memory entry",
                name.rsplit('.').next().unwrap_or(name),
                self.0.memory.keys().map(MemoryKey::entry),
            );
        }
        keys
    }

    fn value(self, field: Field, key: &MemoryKey) -> Option<Value> {
        let report = |reason: &String| field.error(format!("{key} cannot have this value"), reason);
        self.0.memory[key].coerce(field.json()).inspect_err(report).ok()
    }

    fn said(self, field: Field) -> Occurrence {
        let fields = field.strict_fields();
        let name = fields.get("utter_name");
        let response = name.text();
        if let Some(response) = response.as_ref().filter(|response| !self.0.responses.contains_key(*response))
        {
            unknown(name, "response", response, self.0.responses.keys().map(String::as_str));
        }
        let pattern = fields
            .get("text_matches")
            .parse("a regular expression without look-around", |text| Regex::new(text).ok());
        let buttons = fields.get("buttons").list().into_iter();
        let buttons = buttons
            .filter_map(|button| if button.is_map() { button.child("title") } else { button }.text())
            .collect();
        Occurrence::Said { response, pattern, buttons }
    }
}

/// A name given alone, or in a map under one of `keys`.
fn name_in<'a>(field: Field<'a>, keys: &[&'static str]) -> Field<'a> {
    if !field.is_map() {
        return field;
    }
    let fields = field.fields();
    keys.iter().map(|key| fields.get(key)).reduce(Field::or).unwrap_or(field).required("give the name")
}

/// The bundle of metadata or of fixtures that `name` names.
fn named<'a>(name: Field, bundles: &[Field<'a>]) -> Option<Field<'a>> {
    let text = name.text()?;
    let found = bundles.iter().find(|bundle| bundle.name == text).copied();
    if found.is_none() {
        unknown(name, "set at the top of this file", &text, bundles.iter().map(|bundle| bundle.name));
    }
    found
}

fn unknown<'a>(field: Field, what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) {
    field.error(
        format!("there is no {what} named `{name}`"),
        field.report().suggest(name, known, "use one that exists"),
    );
}
