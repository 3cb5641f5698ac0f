//! From Codex's config to penfold's.

use super::*;

fn import(fixture: &Fixture, text: &str) -> Output {
    let file = fixture.home.join(".codex/config.toml");
    put(
        &file,
        &text.replace("OUTSIDE", fixture.outside.to_str().unwrap()),
    );
    fixture
        .penfold(&["config", "import", "codex"])
        .arg(file)
        .output()
        .unwrap()
}

/// Imports a config, and checks what `penfold why` then says and which keys were named.
#[track_caller]
fn check(text: &str, allowed: &[&str], denied: &[&str], named: &[&str]) {
    let fixture = Fixture::new();
    for file in [".codex/near/a", "notes/a", "notes/public/a"] {
        put(&fixture.home.join(file), "");
    }
    for file in ["a", "docs/a", "docs/a.pem", ".env"] {
        put(&fixture.workspace.join(file), "");
    }
    let output = import(&fixture, text);
    put(
        &fixture.home.join(".config/penfold/config.toml"),
        &succeeded(&output),
    );
    for (questions, status) in [(allowed, 0), (denied, 1)] {
        for question in questions {
            let why = fixture
                .penfold(&["why"])
                .args(question.split(' '))
                .output()
                .unwrap();
            assert_eq!(
                why.status.code(),
                Some(status),
                "{question}: {why:?} {output:?}"
            );
        }
    }
    let notices = stderr(&output);
    assert_eq!(notices.lines().count(), named.len(), "{notices}");
    for key in named {
        assert!(notices.contains(key), "{key} is not in {notices}");
    }
}

#[test]
fn workspace_write_carries_its_roots_and_network() {
    let text = "\u{feff}model = 'm'\r\nsandbox_mode = 'workspace-write'\r\n[mcp_servers.a]\r\n\
        command = 'b'\r\n[sandbox_workspace_write]\r\nnetwork_access = true\r\n\
        writable_roots = ['OUTSIDE/', '~/notes', 'near']\r\n";
    let allowed = [
        "write a",
        "write ../outside/a",
        "write ~/notes/a",
        "write ~/.codex/near/a",
        "connect a.test:1",
    ];
    check(text, &allowed, &["write ~/a"], &[]);
}

#[test]
fn read_only_takes_no_grant_of_the_other_mode() {
    let grants =
        "sandbox_workspace_write = { writable_roots = ['OUTSIDE'], network_access = true }";
    let denied = ["write a", "write ../outside/a", "connect a.test:1"];
    for mode in [
        "sandbox_mode = 'read-only'",
        "default_permissions = ':read-only'",
        "profile = 'p'\nprofiles.p.sandbox_mode = 'read-only'",
    ] {
        check(
            &format!("{mode}\n{grants}"),
            &["read a"],
            &denied,
            &["sandbox_workspace_write"],
        );
    }
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let text = "shell_environment_policy.inherit = 'core'
        windows.sandbox = 'elevated'
        permissions.unused.extends = ':workspace'
        [sandbox_workspace_write]
        writable_roots = ['~', 'OUTSIDE']
        exclude_slash_tmp = true
        later_key = 1";
    let named = [
        "sets no sandbox_mode",
        "shell_environment_policy.inherit",
        "windows.sandbox",
        "permissions:",
        "your home folder",
        "exclude_slash_tmp",
        "later_key",
    ];
    check(text, &["write ../outside/a"], &["write ~/a"], &named);
}

#[test]
fn a_profile_carries_its_file_rules_and_those_it_extends() {
    let text = "default_permissions = 'child'
        [permissions.parent]
        extends = ':workspace'
        workspace_roots = { 'OUTSIDE' = true, '~/.codex/near' = false }
        filesystem = { '~/notes' = 'write', ':workspace_roots' = { docs = 'read' } }
        [permissions.child]
        description = 'mine'
        extends = 'parent'
        [permissions.child.filesystem]
        glob_scan_max_depth = 3
        '~/notes' = 'deny'
        '~/notes/public' = 'read'
        ':workspace_roots' = { '.env' = 'deny', '**/*.pem' = 'deny', 'k[12]' = 'deny' }";
    let allowed = [
        "write a",
        "read docs/a",
        "write ../outside/a",
        "read ~/notes/public/a",
    ];
    let denied = [
        "write docs/a",
        "read .env",
        "read docs/a.pem",
        "read ~/notes/a",
        "write ~/notes/public/a",
        "write ~/.codex/near/a",
        "connect a.test:1",
    ];
    check(text, &allowed, &denied, &["k[12]"]);
}

#[test]
fn a_profile_can_write_elsewhere_and_not_in_the_workspace() {
    let text = "default_permissions = 'p'
        permissions.p.filesystem = { ':minimal' = 'read', 'OUTSIDE' = 'write' }";
    check(
        text,
        &["write ../outside/a"],
        &["write a"],
        &["limits reading"],
    );
}

#[test]
fn domains_carry_over_and_a_denied_one_never_opens() {
    let text = "default_permissions = 'p'
        permissions.p.extends = ':workspace'
        [permissions.p.network]
        enabled = true
        mode = 'limited'
        [permissions.p.network.domains]
        'One.test' = 'allow'
        '*.two.test' = 'allow'
        '**.three.test' = 'allow'
        '**.four.test' = 'allow'
        'ads.four.test' = 'deny'
        'a?.test' = 'allow'
        '*' = 'allow'";
    let allowed =
        ["one", "a.two", "three", "a.b.three", "four"].map(|h| format!("connect {h}.test:1"));
    let denied = [
        "connect two.test:1",
        "connect ads.four.test:1",
        "connect other.test:1",
    ];
    let named = ["network.mode", "ads.four.test", "\"a?.test\"", "\"*\""];
    check(
        text,
        &allowed.each_ref().map(String::as_str),
        &denied,
        &named,
    );
}

#[test]
fn the_whole_network_opens_only_where_codex_opens_it() {
    let profile = "default_permissions = 'p'\npermissions.p.extends = ':workspace'\n";
    let enabled = format!("{profile}permissions.p.network.enabled = true\n");
    let (listed, other) = (["connect a.test:1"], ["connect b.test:1"]);
    check(&enabled, &other, &[], &[]);
    check(
        &format!("{enabled}features.network_proxy = true"),
        &[],
        &other,
        &[],
    );
    let not_enabled = format!("{profile}permissions.p.network.domains.'a.test' = 'allow'");
    check(&not_enabled, &[], &listed, &["enabled = true"]);
    let behind_a_proxy = "sandbox_mode = 'workspace-write'
        sandbox_workspace_write.network_access = true
        features.network_proxy = { enabled = true, domains = { 'a.test' = 'allow' } }";
    check(behind_a_proxy, &listed, &other, &[]);
}

#[test]
fn a_config_that_has_no_equivalent_prints_none() {
    let fixture = Fixture::new();
    for (text, cause) in [
        (
            "sandbox_mode = 'danger-full-access'",
            "sandbox_mode is danger-full-access",
        ),
        (
            "default_permissions = ':danger-full-access'",
            "danger-full-access",
        ),
        ("default_permissions = 'p'", "does not define"),
        (
            "default_permissions = 'p'\npermissions.p.extends = 'p'",
            "extends itself",
        ),
        ("\nsandbox_mode = 'open'", "line 2"),
        ("[sandbox_workspace_write]\nwritable_roots = 'a'", "line 2"),
        ("[permissions.p.filesystem]\n'/a' = 'rw'", "a file rule is"),
        ("[", "line 1"),
    ] {
        assert_refused(&import(&fixture, text), 125, cause);
    }
    let missing = fixture
        .penfold(&["config", "import", "codex", "absent.toml"])
        .output();
    assert_refused(&missing.unwrap(), 125, "absent.toml");
}
