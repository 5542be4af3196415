//! Fits a call's arguments to its tool's schema.

use maestro_config::EntryType;
use serde_json::{Map, Value};

/// Drops unknown arguments and converts where nothing is lost, or says what is wrong.
pub fn fit_arguments(schema: &Value, arguments: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(missing) = required().find(|name| !arguments.contains_key(*name)) {
        return Err(format!("The argument {missing} is missing."));
    }
    let mut fitted = Map::new();
    for (name, value) in arguments {
        let value = match schema["properties"].get(&name) {
            // So that the tool's own default applies.
            Some(_) if value.is_null() && !required().any(|required| required == name) => continue,
            Some(property) => {
                fit(property, value).map_err(|reason| format!("The argument {name}: {reason}."))?
            }
            None if schema["additionalProperties"] == true => value,
            None => continue,
        };
        fitted.insert(name, value);
    }
    Ok(fitted)
}

fn fit(property: &Value, value: Value) -> Result<Value, String> {
    let kind = match property["type"].as_str().filter(|_| !value.is_null()) {
        Some("string") => EntryType::Text,
        Some("boolean") => EntryType::Bool,
        Some("integer") => EntryType::Int,
        Some("number") => EntryType::Float,
        Some("array") => EntryType::List,
        _ => EntryType::Any,
    };
    let value = kind.convert(value)?;
    match property["enum"].as_array() {
        Some(choices) if !value.is_null() && !choices.contains(&value) => {
            Err(format!("expected one of {}", property["enum"]))
        }
        _ => Ok(value),
    }
}
