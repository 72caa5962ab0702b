//! Help, completions and bad usage, which need no server.

use anyhow::Result;
use berth_testkit::{Port, built, output_of};

use super::terminal::assert_fits;

/// The help of every command from `path` down.
fn pages(path: Vec<String>) -> Result<Vec<(String, String)>> {
    let page = output_of(built("berth")?.args(&path).arg("--help"))?;
    let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.take_while(|line| !line.is_empty()).filter_map(|l| l[2..].split(' ').next());
    let mut all = vec![(path.join(" "), page.clone())];
    for name in names.filter(|name| !["", "help"].contains(name)) {
        all.extend(pages([&path[..], &[name.into()]].concat())?);
    }
    Ok(all)
}

#[test]
fn every_help_fits_and_has_examples_that_parse() -> Result<()> {
    let all = pages(Vec::new())?;
    assert!(all.len() > 40, "{}", all.len());
    for (command, page) in &all {
        assert_fits(page);
        let (_, examples) = page.split_once("\nExamples:\n").unwrap_or_else(|| panic!("{command}"));
        let examples = examples.split("\n\n").next().unwrap().replace("\\\n", "");
        for example in examples.lines() {
            let (_, rest) = example.split_once("berth ").unwrap_or_else(|| panic!("{example}"));
            let words = shlex::split(rest.split(['<', '>', '&', ')']).next().unwrap()).unwrap();
            // clap checks the flags and their values on its way to the last one.
            output_of(built("berth")?.args(words).arg("--help"))?;
        }
    }
    let shown = all.iter().filter(|(command, _)| ["", "allocate"].contains(&command.as_str()));
    insta::assert_snapshot!("help", shown.map(|(_, page)| &**page).collect::<Vec<_>>().join("\n"));
    Ok(())
}

#[test]
fn bash_completes_commands_flags_and_values() -> Result<()> {
    let script = output_of(built("berth")?.args(["completion", "bash"]))?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, script)?;
    let complete = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _berth berth "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("berth cluster dr", "drain"),
        ("berth allocation list --left", "--left-behind"),
        ("berth allocate --strategy bin", "bin-pack"),
    ] {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", complete]).arg(file.path()).args(typed.split(' '));
        assert_eq!(output_of(&mut bash)?.trim(), offered);
    }
    for shell in ["zsh", "fish", "powershell"] {
        assert!(output_of(built("berth")?.args(["completion", shell]))?.contains("left-behind"));
    }
    Ok(())
}

#[test]
fn bad_usage_exits_with_2_and_an_absent_server_with_1() -> Result<()> {
    let closed = Port::free()?.to_string();
    for (line, code, said) in [
        ("allocate -f app.yaml --cpu 1", 2, "cannot be used with"),
        ("allocate --strategy best", 2, "least-loaded"),
        ("cluster add a --node-template name=big,cpu=8", 2, "it needs max="),
        ("cluster list -o xml", 2, "json, yaml"),
        ("allocate --strategy LEAST_LOADED", 1, "cannot reach Berth at 127.0.0.1:"),
    ] {
        let output = built("berth")?.args(line.split(' ')).env("BERTH_ADDR", &closed).output()?;
        let stderr = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(code) && stderr.contains(said), "{line}: {stderr}");
    }
    Ok(())
}
