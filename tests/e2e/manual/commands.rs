//! The README's commands and the pages' grpcurl and curl examples, as they are printed.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_testkit::{ControlPlane, NodeSpec, Server, User, output_of, tool};
use regex::Regex;

use super::root;
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

fn pages() -> Result<Vec<PathBuf>> {
    let mut pages = vec![root().join("README.md"), root().join("examples/README.md")];
    for entry in fs::read_dir(root().join("docs"))? {
        pages.push(entry?.path());
    }
    pages.sort();
    Ok(pages)
}

/// The words of each command in a page's `sh` blocks.
fn commands(page: &str) -> Vec<Vec<String>> {
    let (mut commands, mut text) = (Vec::new(), String::new());
    for block in page.split("```sh\n").skip(1) {
        for line in block.split("```").next().unwrap().lines() {
            text = format!("{text}{line}\n");
            if let Some(words) =
                shlex::split(&text.replace("\\\n", "")).filter(|_| !line.ends_with('\\'))
            {
                commands.extend(Some(words).filter(|words| !words.is_empty()));
                text.clear();
            }
        }
    }
    commands
}

#[tokio::test]
async fn the_readmes_commands_work_in_order() -> Result<()> {
    let (berth, plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::borrow(NodeSpec::several(2, "4", "16Gi"))
    )?;
    fs::create_dir(berth.folder.path().join(".kube"))?;
    fs::write(
        berth.folder.path().join(".kube/config"),
        plane.kubeconfig(User::Berth)?.to_string(),
    )?;
    let mut ran = 0;
    for words in commands(&fs::read_to_string(root().join("README.md"))?) {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            // The first has been started, and the others are what runs this test.
            ["berth", "serve", "&"] | ["./dev", ..] | ["cargo", "install", ..] => continue,
            ["berth", ref arguments @ ..] => output_of(berth.command("berth")?.args(arguments))?,
            _ => panic!("nothing runs {words:?}"),
        };
        berth_testkit::eventually(async || berth.resources("dev").await).await?;
        ran += 1;
    }
    assert!(ran >= 3);
    Ok(())
}

#[tokio::test]
async fn the_manuals_grpcurl_and_curl_examples_succeed() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let add = |name| berth.add(cluster(name), NodeSpec::several(2, "4", "16Gi"));
    let _planes = tokio::try_join!(add("eu-small"), add("us-large"))?;
    let mut ran = 0;
    for page in pages()? {
        for words in commands(&fs::read_to_string(&page)?) {
            // Those with TLS are run where there are certificates: in the tests of access.
            let is_plain = |word: &String| word == "-plaintext" || word.starts_with("http://");
            if ["grpcurl", "curl", "buf"].contains(&&*words[0]) && words.iter().any(is_plain) {
                assert!(words.iter().any(|word| word.contains("127.0.0.1:50051")), "{words:?}");
                let arguments = words[1..]
                    .iter()
                    .map(|word| word.replace("127.0.0.1:50051", &berth.address.to_string()));
                let mut client = tool(&words[0])?;
                client.env("HOME", berth.folder.path()).args(arguments);
                client.args((words[0] == "curl").then_some("--fail"));
                if words.last().is_some_and(|method| method.contains("/Watch")) {
                    let log = berth.folder.path().join(format!("watch-{ran}"));
                    let mut watch = Server::start(&mut client, &log)?;
                    watch
                        .until(async || {
                            fs::read_to_string(&log)?.find("resumeToken").context("silent")
                        })
                        .await?;
                } else {
                    output_of(&mut client)?;
                }
                ran += 1;
            }
        }
    }
    assert!(ran >= 4);
    Ok(())
}

#[test]
fn every_link_in_the_manual_leads_somewhere() -> Result<()> {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)")?;
    let slug = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase();
        kept.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in pages()? {
        let own = fs::read_to_string(&page)?;
        let own_anchors: Vec<_> =
            own.lines().filter(|line| line.starts_with('#')).map(slug).collect();
        for found in link.captures_iter(&own) {
            let target = page.parent().unwrap().join(&found[1]);
            let is_there = match found.get(2).map(|anchor| anchor.as_str()) {
                None => target.exists(),
                Some(anchor) if found[1].is_empty() => own_anchors.iter().any(|own| own == anchor),
                Some(anchor) => fs::read_to_string(target).is_ok_and(|text| {
                    text.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
                }),
            };
            broken.extend((!is_there).then(|| format!("{}: {}", page.display(), &found[0])));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}
