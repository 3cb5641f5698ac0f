//! Codex's rules for domains and sockets.

use penfold::HostPattern;

use super::Import;
use super::format::{CodexConfig, Network, NetworkProxy, Permission};

const PROXY_KEY: &str = "features.network_proxy";

impl Import {
    /// Codex opens the whole network unless its proxy is on. Domain rules are kept either way, as
    /// they show what the user meant.
    pub(super) fn open_network(&mut self, config: &CodexConfig, profile: Option<(&str, &Network)>) {
        let mut tables = Vec::from_iter(profile);
        let has_proxy = match &config.features.network_proxy {
            Some(NetworkProxy::Table(table)) if table.enabled == Some(true) => {
                tables.push((PROXY_KEY, table));
                true
            }
            other => matches!(other, Some(NetworkProxy::Switch(true))),
        };
        let with = |wanted| {
            tables.iter().flat_map(move |(key, table)| {
                let rules = table
                    .domains
                    .iter()
                    .filter(move |(_, rule)| **rule == wanted);
                rules.map(move |(pattern, _)| (*key, pattern))
            })
        };
        if !has_proxy && tables.iter().all(|(_, table)| table.domains.is_empty()) {
            self.settings.network.all = Some(true);
        }
        let denied: Vec<_> = with(Permission::Deny)
            .flat_map(|(_, text)| expand(text))
            .collect();
        for (key, pattern) in with(Permission::Allow) {
            for host in expand(pattern) {
                if let Err(reason) = self.add_host(host, &denied) {
                    self.skip(format_args!("{key}.domains.{pattern:?}"), reason);
                }
            }
        }
        for (key, table) in &tables {
            let sockets = table
                .unix_sockets
                .iter()
                .filter(|(_, rule)| **rule == Permission::Allow);
            let sockets: Vec<_> = sockets.map(|(path, _)| self.absolute(path)).collect();
            self.settings.network.sockets.extend(sockets);
            self.skip_keys(key, &table.other);
        }
    }

    fn add_host(&mut self, host: String, denied: &[String]) -> Result<(), String> {
        if host == "*" {
            return Err("list the hosts, or set network.all for the whole network".to_owned());
        }
        host.parse::<HostPattern>()
            .map_err(|error| error.to_string())?;
        if host == "localhost" {
            return Err("name each of its ports in network.host_ports".to_owned());
        }
        if let Some(denied) = denied.iter().find(|denied| may_overlap(&host, denied)) {
            return Err(format!(
                "{host} meets the denied {denied}, and penfold has no deny rules; list the hosts"
            ));
        }
        if !self.settings.network.allow_hosts.contains(&host) {
            self.settings.network.allow_hosts.push(host);
        }
        Ok(())
    }
}

/// Penfold's patterns for one of Codex's, where a port counts for nothing and `**.` also takes in
/// the domain itself.
fn expand(pattern: &str) -> Vec<String> {
    let pattern = pattern.trim().to_ascii_lowercase();
    let host = match pattern.split_once(']') {
        Some((address, _)) => address.trim_start_matches('['),
        None if pattern.matches(':').count() == 1 => pattern.split(':').next().unwrap_or_default(),
        None => &pattern,
    };
    let host = host.trim_end_matches('.');
    match host.strip_prefix("**.") {
        Some(domain) => vec![domain.to_owned(), format!("*.{domain}")],
        None => vec![host.to_owned()],
    }
}

/// Compares what follows the last wildcard of each, which errs towards an overlap.
fn may_overlap(one: &str, other: &str) -> bool {
    fn ending(pattern: &str) -> &str {
        pattern.rsplit(['*', '?']).next().unwrap_or_default()
    }
    let covers = |wide, narrow| ending(wide) != wide && ending(narrow).ends_with(ending(wide));
    one == other || covers(one, other) || covers(other, one)
}
