//! Runs `berth` as a person would, and keeps a transcript with ids and times masked.

use std::fs;
use std::process::{Command, Output};

use anyhow::Result;
use berth_testkit::{Borrowed, ControlPlane, NodeSpec, User, eventually};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::deployment::{Berth, Mode};

pub const WIDTH: usize = 80;

pub struct Terminal {
    pub berth: Berth,
    transcript: String,
}

#[track_caller]
pub fn assert_fits(text: &str) {
    for line in text.lines() {
        assert!(line.chars().count() <= WIDTH, "too wide:\n{line}");
    }
}

/// Ids and times keep their width, so that tables stay aligned. Ids are numbered as they appear.
pub fn masked(text: &str) -> String {
    let mut ids = Vec::new();
    let number = |found: &Captures| {
        if !ids.contains(&found[0].to_owned()) {
            ids.push(found[0].to_owned());
        }
        let number = ids.iter().position(|id| *id == found[0]).unwrap() + 1;
        format!("xxxxxxxx-xxxx-xxxx-xxxx-{number:012}")
    };
    let id = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
    let masks = [
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "YYYY-MM-DDThh:mm:ssZ"),
        (r"(?m)  \d+[sm]$", "  Ns"),
        (r"127\.0\.0\.1:\d{5}", "127.0.0.1:ppppp"),
        (r"v1\.\d\d\.\d+", "v1.xx.x"),
        (r#"(etag"?: )[^,\n]+"#, "${1}ETAG"),
    ];
    masks.into_iter().fold(id.replace_all(text, number).into(), |text, (pattern, mask)| {
        Regex::new(pattern).unwrap().replace_all(&text, mask).into()
    })
}

impl Terminal {
    pub async fn start() -> Result<Self> {
        Ok(Self { berth: Berth::start(Mode::Embedded).await?, transcript: String::new() })
    }

    /// With `eu` of two nodes with 4 cores, and `us` of one with 8, both observed.
    pub async fn with_fleet() -> Result<(Self, [Borrowed; 2])> {
        let nodes = |count, cpu, cloud, region| {
            NodeSpec::several(count, cpu, "16Gi")
                .into_iter()
                .map(move |n| n.in_cloud(cloud, region))
        };
        let (terminal, eu, us) = tokio::try_join!(
            Self::start(),
            ControlPlane::borrow(nodes(2, "4", "aws", "eu-west-1")),
            ControlPlane::borrow(nodes(1, "8", "gce", "us-central1")),
        )?;
        for (name, plane) in [("eu", &eu), ("us", &us)] {
            terminal.write(name, plane.kubeconfig(User::Berth)?.to_string())?;
            terminal
                .quietly(&format!("cluster add {name} --kubeconfig {name} --skip-bootstrap"))?;
            eventually(async || terminal.berth.resources(name).await).await?;
        }
        Ok((terminal, [eu, us]))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.berth.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        Ok(fs::write(path, content)?)
    }

    /// A line may end with `< FILE`.
    pub fn command(&self, line: &str) -> Result<Command> {
        let (line, input) =
            line.split_once(" < ").map_or((line, None), |(l, file)| (l, Some(file)));
        let mut command = self.berth.command("berth")?;
        command.args(shlex::split(line).unwrap());
        if let Some(file) = input {
            command.stdin(fs::File::open(self.berth.folder.path().join(file))?);
        }
        Ok(command)
    }

    /// Adds a command, its output and any exit code but 0 to the transcript.
    pub fn run(&mut self, line: &str) -> Result<()> {
        let Output { status, stdout, stderr } = self.command(line)?.output()?;
        let (stdout, stderr) = (String::from_utf8(stdout)?, String::from_utf8(stderr)?);
        if !line.contains("-o ") {
            assert_fits(&stdout);
        }
        self.transcript += &format!("$ berth {line}\n{stdout}");
        self.transcript
            .extend(stderr.lines().map(|line| format!("! {line}").trim_end().to_owned() + "\n"));
        if !status.success() {
            self.transcript += &format!("[exit {}]\n", status.code().unwrap());
        }
        self.transcript.push('\n');
        Ok(())
    }

    pub fn run_all(&mut self, lines: &[&str]) -> Result<()> {
        lines.iter().try_for_each(|line| self.run(line))
    }

    /// The output of a command that must succeed, and is left out of the transcript.
    pub fn quietly(&self, line: &str) -> Result<String> {
        Ok(berth_testkit::output_of(&mut self.command(line)?)?.trim_end().into())
    }

    pub fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.quietly(&format!("{line} -o json"))?)?)
    }

    /// Standard error's lines start with `!`.
    pub fn transcript(&self) -> String {
        masked(&self.transcript)
    }
}
