//! A node in a temporary folder, on which a rendered DaemonSet's script is run for real.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_kube::objects::{items, text};
use berth_testkit::{output_of, tool};
use serde_json::Value;
use tempfile::TempDir;

use crate::fixtures::{files_of, of_kind};

/// A unit is a file in `units`, which gains a line at each restart. `fail` makes restarts fail, and
/// `kill` makes one end its caller. `pid` has containerd's process id.
const SYSTEMCTL: &str = r#"#!/bin/sh
for unit; do :; done
case $1 in
is-active) test -f "units/$unit" ;;
show)
  case $2 in
  *MainPID) echo "MainPID=$(cat pid 2>/dev/null || echo 0)" ;;
  *) echo "InvocationID=$(wc -l <"units/$unit")" ;;
  esac
  ;;
restart)
  [ ! -f fail ] || exit 1
  echo >>"units/$unit" && echo "$unit" >>restarts
  [ ! -f kill ] || kill -KILL "$PPID"
  ;;
*) exit 2 ;;
esac
"#;

pub struct Node(TempDir);

impl Node {
    pub fn running(unit: &str) -> Self {
        let node = Self(TempDir::new().unwrap());
        put(&node.beside(&format!("units/{unit}")), "");
        fs::create_dir(node.path("")).unwrap();
        node
    }

    /// A file outside the node's root, in the scripts' working folder.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.beside("host").join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        put(&self.path(path), text);
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn files(&self) -> String {
        output_of(Command::new("find").current_dir(self.path("")).args([".", "-type", "f"]))
            .unwrap()
    }

    /// The units restarted since the last call.
    pub fn restarts(&self) -> Vec<String> {
        let record = fs::read_to_string(self.beside("restarts")).unwrap_or_default();
        put(&self.beside("restarts"), "");
        record.lines().map(Into::into).collect()
    }

    /// Runs the init container, with each of its absolute paths moved into the temporary folder.
    pub fn run(&self, objects: &[Value], mode: &str) -> Result<(), String> {
        for (kind, folder) in [("ConfigMap", "scripts"), ("Secret", "settings")] {
            for (name, content) in files_of(of_kind(objects, kind)) {
                put(&self.beside(folder).join(name), &content);
            }
        }
        put(&self.beside("scripts/on-node.sh"), r#"program=$1; shift; sh "host$program" "$@""#);
        let systemctl = self.beside("scripts/systemctl.sh");
        // Written by another process: a file open for writing during any fork here cannot be run.
        let copy = ["-c", r#"rm "$1"; printf %s "$2" >"$1""#, "sh"];
        output_of(Command::new("sh").args(copy).arg(&systemctl).arg(SYSTEMCTL)).unwrap();
        fs::set_permissions(systemctl, Permissions::from_mode(0o755)).unwrap();

        let container =
            &of_kind(objects, "DaemonSet")["spec"]["template"]["spec"]["initContainers"][0];
        let moved = |path: &str| self.beside(path.trim_start_matches('/'));
        let mut command = Command::new(text(&container["command"][0]));
        command.arg(moved(text(&container["command"][1]))).current_dir(self.0.path());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        for variable in items(&container["env"]) {
            let value = variable["value"].as_str().map_or(mode.into(), moved);
            command.env(text(&variable["name"]), value);
        }
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(()) } else { Err(said) }
    }
}

pub fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn the_scripts_pass_shellcheck() {
    let mut shellcheck = tool("shellcheck").unwrap();
    shellcheck.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts"));
    let output = shellcheck
        .args(["node.sh", "on-node.sh", "systemctl.sh", "mirror.sh", "dns.sh"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
