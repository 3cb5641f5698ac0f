//! Secrets that are hidden by default beside the credential stores: copies, histories and `.env` files.

use crate::harness::*;

fn at_home(files: &str) -> Vec<String> {
    files
        .split_whitespace()
        .map(|file| format!("../home/{file}"))
        .collect()
}

fn needs_secrets_of_other_projects() {
    needs_hidden_files();
    if cfg!(windows) {
        skip("on Windows a hidden path is hidden from every workspace");
    }
}

fn shows(scene: &Scene, flags: &str, files: &[String]) {
    files.iter().for_each(|file| scene.put(file, "# plain"));
    let mut inside = scene.enter(flags);
    for file in files {
        assert_eq!(inside.does(("read", scene.path(file))), "# plain");
    }
}

/// The folder in which Claude Code keeps this workspace's transcripts.
fn claude_project(scene: &Scene) -> String {
    let name = scene
        .shown(".")
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!(".claude/projects/{name}")
}

#[apply(case)]
fn what_agents_record_is_hidden(scene: &mut Scene) {
    needs_hidden_files();
    let files = ".claude.json.backup .claude/backups/.claude.json.backup.1 .claude/history.jsonl \
        .claude/projects/-other/1.jsonl .claude/shell-snapshots/1.sh .claude/file-history/1/a@v1 \
        .codex/shell_snapshots/1.sh .codex/sessions/2027/1.jsonl .codex/state_5.sqlite-wal \
        .codex/.credentials.json .gemini/tmp/other/chats/1.jsonl .gemini/mcp-oauth-tokens.json";
    scene.hides("", &at_home(files));
    scene.set("CODEX_HOME", scene.path("../out/codex"));
    scene.set("CLAUDE_CONFIG_DIR", scene.path("../out/claude"));
    scene.hides(
        "",
        &[
            "../out/codex/shell_snapshots/1.sh",
            "../out/claude/.claude.json",
        ],
    );
}

#[apply(case)]
fn histories_keys_and_the_env_files_of_home_are_hidden(scene: &mut Scene) {
    needs_hidden_files();
    let files = ".bash_history .python_history .node_repl_history .psql_history .Rhistory \
        .local/share/fish/fish_history .config/sops/age/keys.txt .env .env.local .envrc";
    scene.hides("", &at_home(files));
    scene.hides("--mode read-only --workspace ../home", &at_home(files));
}

#[apply(case)]
fn skills_and_this_projects_saved_output_stay_readable(scene: &mut Scene) {
    needs_secrets_of_other_projects();
    let projects = serde_json::json!({ "projects": { scene.shown("."): "ws-2" } });
    scene.put("../home/.gemini/projects.json", projects.to_string());
    let files = format!(
        ".claude/skills/a/run.py .codex/skills/a/run.py .codex/tmp/arg0/apply_patch \
         .gemini/tmp/ws-2/tool-outputs/1.txt {}/1/tool-results/1.txt",
        claude_project(scene)
    );
    shows(scene, "", &at_home(&files));
    scene.hides(
        "",
        &at_home(".gemini/tmp/ws/chats/1 .claude/projects/-other/1 .codex/log/1"),
    );
}

#[apply(case)]
fn the_users_hide_wins_over_what_is_opened_for_agents(scene: &mut Scene) {
    needs_hidden_files();
    let skill = at_home(".codex/skills/a/run.py");
    for hidden in ["", "/.codex", "/.codex/skills", "/.codex/skills/a"] {
        scene.hides(format!("--hide ../home{hidden}"), &skill);
    }
}

#[apply(case)]
fn a_variable_opens_no_secret(scene: &mut Scene) {
    needs_hidden_files();
    let maven = format!("<settings><password>{SECRET}</password></settings>");
    for (file, text) in [
        (".netrc", SECRET),
        (".ssh/tmp", SECRET),
        (".m2/settings.xml", &maven),
    ] {
        let file = format!("../home/{file}");
        scene.put(&file, format!("{text}\n# https://me:word@a.test"));
        scene.set("PIP_CONFIG_FILE", scene.path(&file));
        scene.set("CODEX_HOME", scene.path("../home/.ssh"));
        let mut inside = scene.enter("");
        let told = inside.does("variable PIP_CONFIG_FILE");
        for path in [scene.path(&file), told.into()] {
            let seen = inside.tries(("read", path)).unwrap_or_default();
            assert!(!seen.contains(SECRET), "{file}");
        }
    }
}

#[apply(case)]
fn an_agent_that_may_write_its_folder_has_its_records(scene: &mut Scene) {
    needs_secrets_of_other_projects();
    let files =
        at_home(".claude/projects/-other/1.jsonl .claude/history.jsonl .codex/state_5.sqlite");
    shows(scene, "--write ~/.claude --write ~/.codex", &files);
}

#[apply(case)]
fn the_env_files_of_neighbouring_repositories_are_hidden(scene: &mut Scene) {
    needs_secrets_of_other_projects();
    scene.git_folder("../out/.git");
    scene.git_folder(".git");
    let theirs = ["../out/.env", "../out/.env.production", "../out/.envrc"];
    scene.hides("", &theirs);
    scene.mkdir("apps/web");
    scene.hides("--workspace apps/web", &theirs);

    scene.git_folder("../python/.git");
    let open = [
        ".env",
        "../out/.env.example",
        "../python/.env/pyvenv.cfg",
        "../home/.env/pyvenv.cfg",
    ];
    shows(scene, "--workspace apps/web", &open.map(String::from));
    shows(scene, "--write ../out", &theirs.map(String::from));
}

#[apply(case)]
fn a_settings_file_is_hidden_only_while_it_holds_a_login(scene: &mut Scene) {
    needs_hidden_files();
    for (file, text) in [
        (".gradle/gradle.properties", "repoPassword=LOGIN"),
        (
            ".m2/settings.xml",
            "<settings><password>LOGIN</password></settings>",
        ),
        (
            ".nuget/NuGet/NuGet.Config",
            "<a><apikeys><add key='a' value='LOGIN'/></apikeys></a>",
        ),
        (".bundle/config", "BUNDLE_GEMS__A__TEST: LOGIN"),
        (".cargo/config.toml", "registries.a.token = 'LOGIN'"),
        (".config/pip/pip.conf", "index-url = https://LOGIN@a.test"),
        (".config/uv/uv.toml", "index-url = 'https://LOGIN@a.test'"),
        (".gitconfig", "[http] extraHeader = LOGIN"),
        (".claude/settings.json", r#"{"env": {"A_TOKEN": "LOGIN"}}"#),
        (".codex/config.toml", "mcp_servers.a.env.B = 'LOGIN'"),
        (
            ".gemini/settings.json",
            r#"{"mcpServers": {"a": {"headers": {"B": "LOGIN"}}}}"#,
        ),
    ] {
        let file = format!("../home/{file}");
        let with_login = text.replace("LOGIN", SECRET);
        let utf16 = format!("\u{feff}{with_login}\r\n");
        let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, with_login.clone().into()] {
            scene.put(&file, bytes);
            let seen = scene.enter("").tries(("read", &file)).unwrap_or_default();
            assert!(!seen.replace('\0', "").contains(SECRET), "{file}");
        }
        if backend() == "windows-elevated" {
            skip_part("windows-elevated refuses --read on a login");
            continue;
        }
        assert_eq!(
            scene.probe(("--read", &file), ("read", &file)).ok(),
            with_login
        );
        scene.put(&file, "\n");
        assert_eq!(scene.probe("", ("read", &file)).ok(), "");
    }
}

#[apply(case)]
fn a_broken_settings_file_is_hidden_whole_and_named(scene: &mut Scene) {
    needs_hidden_files();
    scene.hides("", &["../home/.m2/settings.xml"]);
    let done = scene.probe("", "exit 0");
    done.mentions(&["settings.xml", "parsed", "--read"]).ok();
}
