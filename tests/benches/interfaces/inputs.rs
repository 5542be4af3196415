//! Inputs that grow with a scale. At 1 they are about the size of a published project and its traffic.

use maestro_tests::Project;

pub const UNLIMITED: &str =
    "limits: {messages_per_sender: 10000/s, requests_per_address: 10000/s, calls_per_caller: 10000/s}";
const VERBS: &str = "renew repair return insure inspect deliver rent sell clean upgrade";
const THINGS: &str = "bicycle laptop piano boiler camera sofa tent watch printer kayak";

/// One of a hundred, such as "rent my piano".
fn errand(number: usize) -> String {
    let pick = |words: &'static str, at: usize| words.split(' ').nth(at % 10).unwrap();
    format!("{} my {}", pick(VERBS, number), pick(THINGS, number + number / 10))
}

/// Sentences of about 50 bytes, no two alike.
pub fn prose(first: usize, count: usize) -> String {
    let sentence = |number| format!("Desk {number} is the place where I can {}.", errand(number));
    (first..first + count).map(sentence).collect::<Vec<_>>().join(" ")
}

/// The template, grown to 10 skills with a tool and six responses each, 10 KB of references and 3 tests.
pub fn project(scale: usize, integrations: &str) -> Project {
    let mut project = Project::copy_of("gateway/template").with("integrations.yml", integrations);
    let read = |file: &str| std::fs::read_to_string(project.path().join(file)).unwrap();
    let skill = ["skill.md", "memory.yml", "responses.yml", "tools.py"]
        .map(|file| (file, read(&format!("skills/book_table/{file}"))));
    let tests = read("tests/e2e/booking.yml");
    for number in 1..10 * scale {
        let (id, errand) = (format!("errand_{number}"), errand(number));
        let heading = format!(
            "---\nname: {errand}\ndescription: Help me {errand}.\nexamples: [I want to {errand}, \
             Could you {errand}, Is it possible to {errand}, Please {errand} today]\n"
        );
        for (file, text) in &skill {
            let text = text.find("tool_constraints").map_or(text.clone(), |at| heading.clone() + &text[at..]);
            let text = ["guests", "meal", "booking", "booked", "no_table"]
                .iter()
                .fold(text.replace("book_table", &id), |text, name| {
                    text.replace(name, &format!("{name}_{number}"))
                });
            project = project.with(&format!("skills/{id}/{file}"), &text);
        }
    }
    for number in 0..scale {
        let section = |at| format!("## Rule {at}\n\n{}\n\n", prose(at * 8, 8));
        let sections: String = (25 * number..25 * (number + 1)).map(section).collect();
        project = project.with(&format!("references/rules_{number}.md"), &sections);
    }
    (1..scale).fold(project, |project, number| {
        let renamed = tests.replace("test_case: ", &format!("test_case: {number} "));
        project.with(&format!("tests/e2e/booking_{number}.yml"), &renamed)
    })
}

/// Copies a stopped daemon's first conversation, to 1,000 in all.
pub fn fill_store(project: &Project, scale: usize) {
    let copy = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM numbers LIMIT {})
         INSERT INTO conversations
         SELECT n, channel, 'user-' || n, started_at - n * 9000, updated_at - n * 9000, session_seq, next_seq
         FROM numbers, conversations WHERE id = 1;
         INSERT INTO events SELECT id, seq, record FROM conversations CROSS JOIN events
         WHERE id >= 1000 AND conversation = 1",
        1000 * scale
    );
    let database = rusqlite::Connection::open(project.path().join(".maestro/maestro.db")).unwrap();
    database.execute_batch(&copy).unwrap();
}
