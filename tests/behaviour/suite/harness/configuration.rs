//! What this pass expects, as `configurations.toml` declares it.

use std::collections::BTreeMap;
use std::env;

use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

type Lists = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    configurations: BTreeMap<String, Entry>,
    guarantees: BTreeMap<String, BTreeMap<String, String>>,
    skips: Lists,
    cases: Lists,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    backend: String,
    guarantees: String,
    skips: Vec<String>,
    #[serde(default)]
    cases: Vec<String>,
}

pub struct Configuration {
    pub name: String,
    backend: String,
    guarantees: BTreeMap<String, String>,
    skips: Vec<WildMatch>,
    cases: Vec<WildMatch>,
}

impl Configuration {
    /// The one that the environment names, or else the lenient one of the backend.
    pub fn current() -> Self {
        let name = env::var("PENFOLD_TEST_CONFIGURATION");
        Self::named(name.as_deref().unwrap_or_else(|_| super::backend()))
    }

    pub fn named(name: &str) -> Self {
        let file: File = toml::from_str(include_str!("../../configurations.toml")).unwrap();
        let Some(entry) = file.configurations.get(name) else {
            panic!("configurations.toml has no configuration called {name}");
        };
        let patterns = |names: &[String], lists: &Lists| {
            let texts = names.iter().flat_map(|name| &lists[name]);
            texts.map(|text| WildMatch::new(text)).collect()
        };
        Self {
            name: name.to_owned(),
            backend: entry.backend.clone(),
            guarantees: file.guarantees[&entry.guarantees].clone(),
            skips: patterns(&entry.skips, &file.skips),
            cases: patterns(&entry.cases, &file.cases),
        }
    }

    pub fn allows_skip(&self, reason: &str) -> bool {
        self.skips.iter().any(|pattern| pattern.matches(reason))
    }

    pub fn runs(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|pattern| pattern.matches(case))
    }

    /// A pattern that chooses none of the cases, as after a module was renamed.
    pub fn unused_pattern(&self, cases: &[&str]) -> Option<&WildMatch> {
        let is_unused = |pattern: &&WildMatch| !cases.iter().any(|case| pattern.matches(case));
        self.cases.iter().find(is_unused)
    }

    /// Each way in which the output of `penfold plan --json` is not what was declared.
    pub fn differences(&self, plan: &Value) -> Vec<String> {
        let levels = self
            .guarantees
            .iter()
            .map(|(name, declared)| (name.as_str(), declared, &plan["guarantees"][name]["level"]));
        levels
            .chain([("backend", &self.backend, &plan["backend"])])
            .filter(|(_, declared, stated)| !declared.split('|').any(|one| *stated == one))
            .map(|(name, declared, stated)| format!("{name} is {stated}, not {declared}"))
            .collect()
    }
}
