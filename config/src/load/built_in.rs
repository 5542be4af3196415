//! The files of the skills and responses that ship with the product.

use crate::built_in;

pub const FOLDER: &str = "<built-in>";
pub const RESPONSES: &str = include_str!("../../built_in/responses.yml");

pub struct BundledSkill {
    pub id: &'static str,
    pub markdown: &'static str,
    pub memory: &'static str,
}

macro_rules! bundled {
    ($id:expr, $folder:literal) => {
        BundledSkill {
            id: $id,
            markdown: include_str!(concat!("../../built_in/", $folder, "/skill.md")),
            memory: include_str!(concat!("../../built_in/", $folder, "/memory.yml")),
        }
    };
}

pub const SKILLS: [BundledSkill; 5] = [
    BundledSkill {
        id: built_in::SESSION_START,
        markdown: include_str!("../../built_in/default_session_start/skill.md"),
        memory: "",
    },
    bundled!(built_in::COMPLETED, "default_completed"),
    bundled!(built_in::CONTINUE_INTERRUPTED, "default_continue_interrupted"),
    bundled!(built_in::CUSTOMER_SATISFACTION, "default_customer_satisfaction"),
    bundled!(built_in::UNSUPPORTED_REQUEST, "default_unsupported_request_handler"),
];
