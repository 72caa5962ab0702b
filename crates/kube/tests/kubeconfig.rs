//! Reading kubeconfigs, and what the server refuses in them.
#![cfg(test)]

use berth_kube::{Dialer, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

const TWO_CONTEXTS: &str = "\
apiVersion: v1
kind: Config
current-context: east
contexts:
- {name: east, context: {cluster: east, user: east}}
- {name: west, context: {cluster: west, user: west}}
clusters:
- {name: east, cluster: {server: 'https://east.example'}}
- {name: west, cluster: {server: 'https://west.example'}}
users:
- name: east
  user:
    token: s3cret-east
- name: west
  user: {token: s3cret-west}
";

fn parse(text: &str, context: &str) -> Result<Kubeconfig, KubeconfigError> {
    Kubeconfig::parse(&text.into(), context)
}

fn with(cluster: Value, user: Value) -> Kubeconfig {
    let mut whole = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    let server = &mut whole["clusters"][0]["cluster"]["server"];
    if server.is_null() {
        *server = "https://c.example".into();
    }
    parse(&whole.to_string(), "").unwrap()
}

#[test]
fn only_the_chosen_context_is_kept() {
    for (context, kept, dropped) in [("", "east", "west"), ("west", "west", "east")] {
        let chosen = parse(TWO_CONTEXTS, context).unwrap();
        let text = chosen.to_text();
        assert!(
            text.expose_secret().contains(&format!("s3cret-{kept}"))
                && !text.expose_secret().contains(dropped)
        );
        assert_eq!(Kubeconfig::parse(&text, "").unwrap(), chosen);
        assert!(!format!("{chosen:?}").contains("s3cret"));
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = parse(TWO_CONTEXTS, "").unwrap();
    let json = clean.to_text().expose_secret().to_owned();
    let forms = [
        TWO_CONTEXTS.replace('\n', "\r\n"),
        format!("\u{feff}{TWO_CONTEXTS}"),
        format!(
            "# mine\n---\n{}\n---\n",
            TWO_CONTEXTS.replace("users:", "---\nclusters: null\nusers:")
        ),
        format!("{TWO_CONTEXTS}preferences: {{}}\nextensions:\n"),
        format!("current-context: west\n{TWO_CONTEXTS}"),
        TWO_CONTEXTS.replace("    token:", "    token: expired\n    token:"),
        TWO_CONTEXTS.replace("s:\n- ", "s:\n-\n- null\n- "),
        TWO_CONTEXTS.replace("    token:", "    as-groups: [~]\n    token:"),
        json.replace(": [", ": [null,"),
        json.replace("  ", "\t"),
        json.replace(r#""current-context": "east""#, r#""current-context": null"#),
    ];
    for form in forms {
        assert_eq!(parse(&form, "").unwrap(), clean, "{form}");
    }
}

#[test]
fn a_refusal_names_what_pasting_did_to_the_file() {
    for (text, cause) in [
        (format!("```yaml\n{TWO_CONTEXTS}```\n"), "a Markdown fence"),
        (TWO_CONTEXTS.replace(": ", ":\u{a0}"), "a no-break space"),
        (TWO_CONTEXTS.replace("\n  ", "\n\t"), "a tab where YAML needs spaces"),
        ("// mine\n{\"kind\": \"Config\"}".into(), "a // comment"),
    ] {
        let error = parse(&text, "").unwrap_err().to_string();
        assert!(error.ends_with(cause), "{error}");
    }
}

#[test]
fn an_unusable_file_is_refused_without_quoting_it() {
    let bomb = (1..12).fold("a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 8].join(", "))
    });
    let cases = [
        (
            TWO_CONTEXTS.replace("token: s3cret-east", "token: [s3cret-east]"),
            "is not a kubeconfig in YAML or JSON: see line 13",
        ),
        ("s3cret".into(), "is not a kubeconfig in YAML or JSON"),
        (bomb, "is not a kubeconfig in YAML or JSON"),
        (format!("x: {}", "[".repeat(100_000)), "is not a kubeconfig in YAML or JSON"),
        ("#".repeat((1 << 20) + 1), "is 1048577 bytes long; the limit is 1 MiB"),
        ("kind: Config".into(), "has no contexts"),
        (
            TWO_CONTEXTS.replace("current-context: east", ""),
            r#"has no current context, and none was chosen; its contexts are "east", "west""#,
        ),
        (
            TWO_CONTEXTS.replace("user: east}", "user: nobody}"),
            r#"context.user names "nobody", which is not in the file"#,
        ),
    ];
    for (text, start) in cases {
        let error = parse(&text, "").unwrap_err();
        assert!(
            error.to_string().starts_with(start)
                && !format!("{error} {error:?}").contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn the_server_refuses_by_its_field_whatever_would_run_a_program_or_read_a_file() {
    let cases = [
        (json!({"certificate-authority": "ca.crt"}), json!({}), "cluster.certificate-authority "),
        (json!({}), json!({"client-certificate": "me.crt"}), "user.client-certificate "),
        (json!({}), json!({"client-key": "me.key"}), "user.client-key "),
        (json!({}), json!({"tokenFile": "token"}), "user.tokenFile "),
        (json!({}), json!({"exec": {"command": "./aws"}}), "user.exec "),
        (
            json!({}),
            json!({"exec": {"command": "aws", "env": [{"name": "LD_PRELOAD", "value": "s3cret"}]}}),
            "user.exec.env ",
        ),
        (
            json!({}),
            json!({"exec": {"command": "aws", "env": [{"name": "PATH=s3cret:", "value": ""}]}}),
            "user.exec.env ",
        ),
        (
            json!({}),
            json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "sh"}}}),
            "user.auth-provider.config.cmd-path ",
        ),
        (json!({}), json!({"auth-provider": {"name": "oidc"}}), "user.auth-provider "),
        (json!({}), json!({"token": "s3cret\ns3cret"}), "user.token "),
        (json!({}), json!({"client-key-data": "s3cret!"}), "user.client-key-data "),
        (json!({"server": "https://me:s3cret@c.example"}), json!({}), "cluster.server "),
        (json!({"server": "file:///s3cret"}), json!({}), "cluster.server "),
        (json!({"proxy-url": "ftp://me:s3cret@proxy.example"}), json!({}), "cluster.proxy-url "),
    ];
    let dialer = Dialer { allowed_commands: vec!["aws".into()], ..Dialer::default() };
    for (cluster, user, field) in cases {
        let error = dialer.check(&with(cluster, user)).unwrap_err().to_string();
        assert!(error.starts_with(field) && !error.contains("s3cret"), "{error}");
    }
    let allowed =
        json!({"exec": {"command": "aws", "env": [{"name": "AWS_PROFILE", "value": "prod"}]}});
    dialer.check(&with(json!({}), allowed)).unwrap();
    dialer.check(&with(json!({}), json!({"token": "s3cret\n"}))).unwrap();
}

#[test]
fn loading_merges_files_and_embeds_what_each_points_to() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    };
    write("mine/token", b"from-file\r\n");
    write("mine/me.key", b"key");
    let mine = "\u{feff}users: [{name: east, user: {tokenFile: token, client-key: me.key}}]";
    let mine =
        write("mine/config", &mine.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let loaded = Kubeconfig::load(&[mine, write("shared", TWO_CONTEXTS.as_bytes())], "").unwrap();
    let loaded: Value = serde_json::from_str(loaded.to_text().expose_secret()).unwrap();
    assert_eq!(
        loaded["users"][0]["user"],
        json!({"token": "from-file", "client-key-data": "a2V5"})
    );
}

#[test]
fn of_several_files_the_one_at_fault_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [good, bad] = ["good", "bad"].map(|name| folder.path().join(name));
    std::fs::write(&good, TWO_CONTEXTS).unwrap();
    for (bytes, problem) in
        [(&b"users: s3cret"[..], "is not a kubeconfig"), (b"# caf\xe9\n", "is neither UTF-8")]
    {
        std::fs::write(&bad, bytes).unwrap();
        let error = Kubeconfig::load(&[good.clone(), bad.clone()], "").unwrap_err().to_string();
        assert!(error.starts_with(&format!("{} {problem}", bad.display())), "{error}");
    }
}
