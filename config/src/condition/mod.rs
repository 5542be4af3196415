//! Conditions over memory.

mod parse;

use crate::MemoryKey;
use serde_json::Value;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

/// Where a condition finds values. `None` is an unset entry.
pub trait Memory {
    fn value(&self, key: &MemoryKey) -> Option<&Value>;
}

#[derive(Debug, Clone)]
pub struct Condition {
    source: String,
    root: Expr,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EvaluationError(String);

#[derive(Debug, Clone)]
pub(crate) enum Expr {
    Literal(Value),
    Entry(MemoryKey),
    List(Vec<Expr>),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Compare(Box<Expr>, Operator, Box<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Equal,
    In,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Condition {
    /// Stands in for a faulty condition, so that its gate stays shut.
    pub(crate) fn never() -> Self {
        Self { source: "False".into(), root: Expr::Literal(false.into()) }
    }

    pub fn evaluate(&self, memory: &dyn Memory) -> Result<bool, EvaluationError> {
        Ok(self.decide(memory, &|_| false)? == Some(true))
    }

    /// For prose only. `None` means undecided: the outcome hangs on whether an unset entry, which the model
    /// may still fill (`settable`), equals a string.
    pub fn decide(
        &self,
        memory: &dyn Memory,
        settable: &dyn Fn(&MemoryKey) -> bool,
    ) -> Result<Option<bool>, EvaluationError> {
        let outcome = Evaluation { memory, settable }.truth(&self.root);
        outcome.map_err(|cause| EvaluationError(format!("`{self}` {cause}")))
    }

    /// The entries that it reads.
    pub fn keys(&self) -> Vec<&MemoryKey> {
        let mut keys = Vec::new();
        self.root.visit(&mut |expr| match expr {
            Expr::Entry(key) if !keys.contains(&key) => keys.push(key),
            _ => {}
        });
        keys
    }

    /// Each entry that it tests for equality with a literal, and that literal.
    pub(crate) fn equality_tests(&self) -> Vec<(&MemoryKey, &Value)> {
        let mut tests = Vec::new();
        self.root.visit(&mut |expr| {
            if let Expr::Compare(left, Operator::Equal, right) = expr
                && let (Expr::Entry(key), Expr::Literal(value)) | (Expr::Literal(value), Expr::Entry(key)) =
                    (&**left, &**right)
            {
                tests.push((key, value));
            }
        });
        tests
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl Expr {
    fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Expr)) {
        visitor(self);
        match self {
            Self::Literal(_) | Self::Entry(_) => {}
            Self::List(parts) | Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.visit(visitor));
            }
            Self::Not(inner) => inner.visit(visitor),
            Self::Compare(left, _, right) => {
                left.visit(visitor);
                right.visit(visitor);
            }
        }
    }

    fn is_string(&self) -> bool {
        matches!(self, Self::Literal(Value::String(_)))
    }
}

struct Evaluation<'a> {
    memory: &'a dyn Memory,
    settable: &'a dyn Fn(&MemoryKey) -> bool,
}

impl<'a> Evaluation<'a> {
    fn truth(&self, expr: &'a Expr) -> Result<Option<bool>, String> {
        match expr {
            Expr::Not(inner) => Ok(self.truth(inner)?.map(|holds| !holds)),
            Expr::All(parts) => self.first_that_is(false, parts),
            Expr::Any(parts) => self.first_that_is(true, parts),
            Expr::Compare(left, operator, right) if self.is_open(left, *operator, right) => Ok(None),
            Expr::Compare(left, operator, right) => {
                compare(&*self.value(left)?, *operator, &*self.value(right)?).map(Some)
            }
            _ => Ok(Some(is_truthy(&*self.value(expr)?))),
        }
    }

    /// `and` and `or` in three-valued logic: `decisive` ends the search.
    fn first_that_is(&self, decisive: bool, parts: &'a [Expr]) -> Result<Option<bool>, String> {
        let mut outcome = Some(!decisive);
        for part in parts {
            match self.truth(part) {
                Ok(Some(holds)) if holds == decisive => return Ok(Some(decisive)),
                Ok(Some(_)) => {}
                Ok(None) => outcome = None,
                // An earlier, undecided alternative may yet hold, and then this one is never reached.
                Err(_) if decisive && outcome.is_none() => break,
                Err(cause) => return Err(cause),
            }
        }
        Ok(outcome)
    }

    fn is_open(&self, left: &Expr, operator: Operator, right: &Expr) -> bool {
        let awaited = |expr: &Expr| {
            matches!(expr, Expr::Entry(key)
                if self.memory.value(key).is_none_or(Value::is_null) && (self.settable)(key))
        };
        match (operator, right) {
            (Operator::Equal, _) => {
                (right.is_string() && awaited(left)) || (left.is_string() && awaited(right))
            }
            (Operator::In, Expr::List(items)) => items.iter().any(Expr::is_string) && awaited(left),
            _ => false,
        }
    }

    fn value(&self, expr: &'a Expr) -> Result<Cow<'a, Value>, String> {
        Ok(match expr {
            Expr::Literal(value) => Cow::Borrowed(value),
            Expr::Entry(key) => self.memory.value(key).map_or(Cow::Owned(Value::Null), Cow::Borrowed),
            Expr::List(items) => {
                let values = items.iter().map(|item| self.value(item).map(Cow::into_owned));
                Cow::Owned(values.collect::<Result<_, _>>()?)
            }
            _ => Cow::Owned(Value::Bool(self.truth(expr)? == Some(true))),
        })
    }
}

fn compare(left: &Value, operator: Operator, right: &Value) -> Result<bool, String> {
    // Values stay out of the messages: they are logged, and an entry may hold a secret.
    let ordered = || {
        order(left, right).ok_or_else(|| format!("cannot order {} and {}", type_name(left), type_name(right)))
    };
    Ok(match operator {
        Operator::Equal => equal(left, right),
        Operator::In => match (left, right) {
            (_, Value::Array(items)) => items.iter().any(|item| equal(left, item)),
            (Value::String(part), Value::String(whole)) => whole.contains(part.as_str()),
            (_, Value::Object(map)) => left.as_str().is_some_and(|key| map.contains_key(key)),
            _ => return Err(format!("cannot look for {} in {}", type_name(left), type_name(right))),
        },
        Operator::Less => ordered()?.is_lt(),
        Operator::LessOrEqual => ordered()?.is_le(),
        Operator::Greater => ordered()?.is_gt(),
        Operator::GreaterOrEqual => ordered()?.is_ge(),
    })
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => match (left.as_i128(), right.as_i128()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
        },
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

/// Like `==`, but an integer equals the float of the same value.
pub(crate) fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), Value::Number(_)) => order(left, right) == Some(Ordering::Equal),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| equal(left, right))
        }
        _ => left == right,
    }
}

fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(holds) => *holds,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "an unset value",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
