//! What `make fuzz` reaches inside the crate.

use crate::condition::Expr;
use crate::{Condition, Memory, MemoryKey};
use serde_json::{Value, json};

struct Kinds(Value);

impl Memory for Kinds {
    fn value(&self, key: &MemoryKey) -> Option<&Value> {
        self.0.get(key.entry())
    }
}

/// A condition that parses must evaluate without a panic, and mean the same once it has been printed.
pub fn condition(source: &str) {
    let parse =
        |source: &str| Condition::parse(source, &mut |name| Expr::Entry(MemoryKey::new("skill", name)));
    let Ok(condition) = parse(source) else { return };
    let memory = Kinds(
        json!({"s": "é", "i": i64::MAX, "u": u64::MAX, "f": 2.5, "b": true, "l": [1, "a"], "m": {"k": 1}}),
    );
    _ = (condition.keys(), condition.decide(&memory, &|_| true));
    let printed = parse(&condition.to_string()).expect("it parsed before");
    assert_eq!(printed.evaluate(&memory).ok(), condition.evaluate(&memory).ok());
}
