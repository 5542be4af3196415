//! `store:`

use crate::StoreSettings;
use crate::load::yaml::Field;
use std::time::Duration;

/// Strict, since a mistyped key would keep data in the wrong place, or for ever.
pub fn read(section: Field) -> StoreSettings {
    let fields = section.strict_fields();
    let (url, retention) = (fields.get("url"), fields.get("retention"));
    let is_fit = |text: &str| ["postgres://", "postgresql://", "${"].iter().any(|it| text.starts_with(it));
    if url.spelling().is_some_and(|text| !is_fit(text)) {
        url.error("`store.url` is not a PostgreSQL URL", "write `postgres://user:password@host/database`");
    }
    // Elsewhere a bare number means seconds, and `m` minutes. Here it would delete what was meant to be kept.
    let has_unit = |text: &str| text.chars().find(|c| c.is_alphabetic()).is_some_and(|c| "dhDH".contains(c));
    let lacks_unit = retention.spelling().is_some_and(|text| !has_unit(text));
    let kept = if lacks_unit { None } else { retention.duration() };
    if lacks_unit || kept.is_some_and(|kept| kept < Duration::from_secs(3600)) {
        retention.error("`retention` must be in days or hours", "write a time such as `90d`");
    }
    StoreSettings { url: url.filled().setting(), retention: kept }
}
