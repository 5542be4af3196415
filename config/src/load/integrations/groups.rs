//! `model_groups`. A group is read only when something names it, so an unused one needs no variables.

use crate::load::yaml::Field;
use indexmap::IndexMap;
use std::cell::Cell;

#[derive(Default)]
pub struct Groups<'a> {
    by_id: IndexMap<String, Group<'a>>,
    /// An error hides some ids, so an unknown one gets the benefit of the doubt.
    incomplete: bool,
}

struct Group<'a> {
    item: Field<'a>,
    models: Field<'a>,
    used: Cell<bool>,
}

impl<'a> Groups<'a> {
    /// The first section to define an id wins.
    pub fn new(sections: [Field<'a>; 2]) -> Self {
        let mut groups = Self::default();
        for section in sections {
            groups.incomplete |= !section.is_list() && (section.is_set() || section.is_unreadable());
            let earlier = groups.by_id.len();
            for item in section.list() {
                let fields = item.fields();
                fields.unsupported(&["router"]);
                let models = fields.get("models").required("list the group's models under `models:`");
                let Some(id) = fields.get("id").required("give the group an `id`").text() else {
                    groups.incomplete = true;
                    continue;
                };
                match groups.by_id.get_index_of(&id) {
                    None => drop(groups.by_id.insert(id, Group { item, models, used: Cell::new(false) })),
                    Some(index) if index < earlier => {
                        let message = format!("the group `{id}` in integrations.yml replaces this one");
                        item.warn("config.unused_group", message, "remove one of the two");
                    }
                    Some(_) => {
                        item.error(format!("there is already a group `{id}`"), "rename one of the two")
                    }
                }
            }
        }
        groups
    }

    /// The models of the group that `name` names.
    pub fn models(&self, name: Field) -> Vec<Field<'a>> {
        let Some(id) = name.text() else { return Vec::new() };
        let Some(group) = self.by_id.get(&id) else {
            if !self.incomplete {
                let otherwise = "add it to `model_groups` in integrations.yml";
                let fix = name.report().suggest(&id, self.by_id.keys().map(String::as_str), otherwise);
                name.coded("config.unknown_group").error(format!("there is no model group `{id}`"), fix);
            }
            return Vec::new();
        };
        group.used.set(true);
        let models = group.models.list();
        if models.is_empty() && group.models.is_list() {
            group.models.error(format!("the group `{id}` has no models"), "add one");
        }
        models
    }

    pub fn report_unused(&self) {
        for (id, group) in self.by_id.iter().filter(|(_, group)| !group.used.get()) {
            let fix = "remove it, or name it in `llm.model_group` or in agent.yml's `references.embeddings`";
            group.item.warn(
                "config.unused_group",
                format!("the agent does not use the model group `{id}`"),
                fix,
            );
        }
    }
}
