//! Projects with catalog skills, and the admin API that calls them.

use crate::{Daemon, Project, test_python};
use reqwest::Method;
use serde_json::Value;

const IMPORTS: &str =
    "import asyncio, os; from maestro_skills import *; from pydantic import BaseModel, Field\n";

impl Project {
    /// With a Python that has Pydantic, and a known admin token.
    pub fn for_catalog(integrations: &str) -> Self {
        Self::small(integrations)
            .with_env("MAESTRO_PYTHON", test_python().as_std().get_program().to_str().unwrap())
            .with_admin_token()
    }

    /// The skill `tides`, whose class is `Tides`. `manifest` starts on line 4, and `code` on line 2 of `http.py`,
    /// a name that must not hide Python's own module.
    pub fn with_tides(self, manifest: &str, code: &str) -> Self {
        let manifest = format!("name = \"tides\"\nversion = \"0.1.0\"\nclass = \"http.Tides\"\n{manifest}\n");
        self.with("skills/catalog/tides/skill.toml", &manifest)
            .with("skills/catalog/tides/http.py", &format!("{IMPORTS}{code}"))
    }
}

impl Daemon {
    /// `name` is such as `tides.forecast`.
    pub async fn operate(&self, name: &str, input: Value) -> (u16, Value) {
        self.admin(Method::POST, &format!("/api/catalog/{}", name.replace('.', "/operations/")), input).await
    }

    pub async fn output_of(&self, name: &str, input: Value) -> Value {
        let (status, mut body) = self.operate(name, input).await;
        assert_eq!(status, 200, "{name}: {body}");
        body["output"].take()
    }
}
