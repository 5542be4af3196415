//! `skills/catalog/*/skill.toml`

mod table;

use super::files::{Files, has_extension};
use crate::{
    AllowedHost, CATALOG_FOLDER, Env, Location, Manifest, OAuthProvider, SecretKind, SecretSpec,
    is_catalog_name, variable_of,
};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use table::{Item, Source, Table};
use url::Url;

const DEFAULT_CONCURRENCY: usize = 8;
/// Far above any real manifest. Each finding is located by a scan of the text.
const MAX_BYTES: usize = 64 << 10;

pub fn read(files: &Files, env: &Env) -> IndexMap<String, Manifest> {
    let mut manifests = IndexMap::<String, Manifest>::new();
    for path in files.list(Path::new(CATALOG_FOLDER)) {
        let file = path.join("skill.toml");
        if !files.has(&file) {
            report_stray(files, &path);
            continue;
        }
        let Some(text) = files.text(&file) else { continue };
        if text.len() > MAX_BYTES {
            let message = format!("the manifest is larger than the limit of {} KiB", MAX_BYTES >> 10);
            files.report.error(table::INVALID, &Location::start_of(file), message, "shorten it");
            continue;
        }
        let source = Source { file: &file, text: &text, env, report: files.report };
        let Some(root) = source.parse() else { continue };
        let Some(manifest) = read_manifest(&source.table(&root, 0), path, files) else { continue };
        if let Some(twin) = manifests.get(&manifest.name) {
            let message = format!("{} is also named `{}`", twin.folder.display(), twin.name);
            files.report.error(
                "catalog.duplicate_skill",
                &Location::start_of(&file),
                message,
                "rename one of them",
            );
        } else {
            manifests.insert(manifest.name.clone(), manifest);
        }
    }
    manifests
}

fn report_stray(files: &Files, path: &Path) {
    let at = Location::start_of(path);
    if path.ends_with("skill.md") {
        let message =
            format!("{CATALOG_FOLDER} is for catalog skills, so no other skill can be named `catalog`");
        files.report.error("skill.invalid_id", &at, message, "move this skill to a folder of another name");
    } else if path.ends_with("skill.toml") {
        let fix = format!("move it, with its module, to {CATALOG_FOLDER}/<name>/");
        files.report.warning("file.not_read", &at, "a catalog skill needs a folder of its own", fix);
    } else if files.is_folder(path)
        && files.list(path).iter().any(|file| has_extension(file, "py") || has_extension(file, "toml"))
    {
        let (at, message) = (Location::start_of(path.join("skill.toml")), "this folder has no skill.toml");
        files.report.warning("file.not_read", &at, message, "add it, with its name in lower case");
    }
}

fn read_manifest(table: &Table, folder: PathBuf, files: &Files) -> Option<Manifest> {
    let name = table.required("name", "tides").and_then(read_name);
    let version = table.required("version", "0.1.0").and_then(Item::text);
    let class = table.required("class", "tides.Tides");
    let located = class.and_then(|class| read_class(class, &folder, files));
    let (description, icon) = (table.text("description").unwrap_or_default(), table.text("icon"));
    let requires = table.list("requires").into_iter().filter_map(Item::text).collect();
    let concurrency = table.get("concurrency").and_then(|item| item.count(1..=10_000));
    let timeout = table.get("timeout").and_then(|item| item.count(1..=3600));
    let api_base = table.get("api_base").and_then(read_url);
    let allow_hosts = table.list("allow_hosts").into_iter().filter_map(read_allowed_host).collect();
    let secrets = read_secrets(&table.list("secrets"));
    let (class_name, file) = located?;
    Some(Manifest {
        name: name?,
        version: version?,
        description,
        icon,
        folder,
        file,
        class: class_name,
        class_at: class?.at(),
        requires,
        concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        timeout: timeout.map(|seconds| Duration::from_secs(seconds as u64)),
        api_base,
        allow_hosts,
        secrets,
    })
}

fn read_name(item: Item) -> Option<String> {
    let name = Some(item.text()?).filter(|name| is_catalog_name(name));
    name.or_else(|| {
        item.refuse("is not a valid name", "use ASCII letters, digits, `_` and `-`, starting with a letter")
    })
}

fn read_class(item: Item, folder: &Path, files: &Files) -> Option<(String, PathBuf)> {
    let class = item.text()?;
    let Some((module, _)) = class.rsplit_once('.').filter(|_| class.split('.').all(crate::memory::is_name))
    else {
        return item
            .refuse("must name a module and a class", "for `Tides` in tides.py, write \"tides.Tides\"");
    };
    let path = folder.join(module.replace('.', "/"));
    let candidates = [path.join("__init__.py"), path.with_extension("py")];
    match candidates.iter().find(|file| files.has(file)) {
        Some(file) => Some((class, file.clone())),
        None => {
            let problem =
                format!("names the module `{module}`, but {} does not exist", candidates[1].display());
            item.refuse(&problem, "create it, or correct the name")
        }
    }
}

fn read_secrets(items: &[Item]) -> Vec<SecretSpec> {
    let (mut secrets, mut references) = (Vec::<SecretSpec>::new(), Vec::new());
    for item in items {
        let Some(secret) = item.table().and_then(|table| read_secret(&table, &mut references)) else {
            continue;
        };
        if secrets.iter().any(|earlier| variable_of(&earlier.name) == variable_of(&secret.name)) {
            item.refuse::<()>(&format!("declares `{}` twice", secret.name), "remove one of them");
        }
        secrets.push(secret);
    }
    for (item, name) in references {
        if !secrets.iter().any(|secret| secret.name == name && secret.kind != SecretKind::Oauth2) {
            // Its text is not quoted, since it may be the value itself.
            let fix = "declare a `string` secret under `[[secrets]]`, and write its name here";
            item.refuse::<()>("must name another secret of this skill", fix);
        }
    }
    secrets
}

/// Adds the other secrets that it names to `references`.
fn read_secret<'a>(table: &Table<'a>, references: &mut Vec<(Item<'a>, String)>) -> Option<SecretSpec> {
    let name = table.required("name", "tide_key").and_then(read_name);
    let kind = table.get("kind").map_or(Some(SecretKind::String), |item| match &*item.text()? {
        "string" => Some(SecretKind::String),
        "api_key" => Some(SecretKind::ApiKey),
        "oauth2" => Some(SecretKind::Oauth2),
        _ => item.refuse("is not a kind of secret", "write \"string\", \"api_key\" or \"oauth2\""),
    });
    let description = table.text("description").unwrap_or_default();
    let optional = table.get("optional").and_then(Item::bool).unwrap_or(false);
    let hosts = table.list("hosts").into_iter().filter_map(read_host).map(|(url, _)| url).collect();
    let oauth = table.get("oauth").and_then(|item| match kind? {
        SecretKind::Oauth2 => read_oauth(&item.table()?, references),
        _ => item.refuse("belongs to a secret of the kind `oauth2`", "move it below that secret"),
    });
    Some(SecretSpec { name: name?, kind: kind?, description, optional, hosts, oauth })
}

fn read_oauth<'a>(table: &Table<'a>, references: &mut Vec<(Item<'a>, String)>) -> Option<OAuthProvider> {
    let mut reference = |item: Item<'a>| item.text().inspect(|name| references.push((item, name.clone())));
    let authorize_url = table.required("authorize_url", "https://example.com/authorize").and_then(read_url);
    let token_url = table.required("token_url", "https://example.com/token").and_then(read_url);
    let client_id = table.required("client_id", "tide_client_id").and_then(&mut reference);
    let client_secret = table.get("client_secret").and_then(&mut reference);
    let scopes = table.list("scopes").into_iter().filter_map(Item::text).collect();
    let parameters = table.get("parameters").into_iter().flat_map(Item::members);
    let parameters = parameters.filter_map(|item| Some((item.key.to_owned(), item.expanded()?))).collect();
    Some(OAuthProvider {
        authorize_url: authorize_url?,
        token_url: token_url?,
        client_id: client_id?,
        client_secret,
        scopes,
        parameters,
    })
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn read_url(item: Item) -> Option<Url> {
    web_url(&item.expanded()?)
        .or_else(|| item.refuse("is not a valid address", "write \"https://host/path\""))
}

/// TLS is implied. Also says whether the entry fixes the port.
fn read_host(item: Item) -> Option<(Url, bool)> {
    let text = item.expanded()?;
    let has_scheme = text.contains("://");
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = web_url(&if has_scheme { text.clone() } else { format!("https://{text}") });
    match url.filter(|url| url.path() == "/" && !text.contains(['*', ',', '@', '?', '#'])) {
        Some(url) => Some((url, has_scheme || has_port)),
        None => item.refuse(
            "has an entry that is not a host",
            "write each as \"host\", \"host:port\" or \"http://host:port\", without a path or wildcard",
        ),
    }
}

fn read_allowed_host(item: Item) -> Option<AllowedHost> {
    let (url, fixes_port) = read_host(item)?;
    Some(AllowedHost {
        host: url.host_str()?.into(),
        port: url.port_or_known_default().filter(|_| fixes_port),
    })
}
