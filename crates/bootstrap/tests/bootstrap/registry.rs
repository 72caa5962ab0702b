//! Debian's `docker-registry`, started with the rendered settings.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_bootstrap::{Step, check_password, generate_password, summary};
use berth_kube::objects::{items, text};
use berth_testkit::{Port, Server};
use secrecy::ExposeSecret;
use serde_json::Value;
use tempfile::TempDir;

use crate::fixtures::{AWKWARD_PASSWORD, files_of, of_kind, rendered, shipped};
use crate::node::put;

fn status(port: &Port, path: &str, basic: Option<&str>) -> Result<u16> {
    let header = basic.map(|basic| format!("Authorization: Basic {basic}\r\n")).unwrap_or_default();
    let (mut stream, mut reply) = (TcpStream::connect(port.to_string())?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n{header}\r\n")?;
    stream.read_to_string(&mut reply)?;
    Ok(reply.split(' ').nth(1).unwrap_or_default().parse()?)
}

#[tokio::test]
#[ignore = "needs docker-registry on the PATH"]
async fn the_registry_takes_the_pull_secret_and_refuses_no_password_or_a_wrong_one() -> Result<()> {
    let profile = shipped("default");
    for password in [generate_password()?.expose_secret(), AWKWARD_PASSWORD, &"x".repeat(72)] {
        let (folder, port) = (TempDir::new()?, Port::free()?);
        let objects = rendered(&profile, &Step::Registry, password);
        let htpasswd = &files_of(of_kind(&objects, "Secret"))["htpasswd"];
        put(&folder.path().join("auth/htpasswd"), htpasswd);
        // The image's own file names a debug port too.
        let debug = Port::free()?;
        let http = format!("http: {{debug: {{addr: '{debug}'}}}}");
        let config = format!("version: 0.1\nstorage: {{filesystem: {{}}}}\n{http}\n");
        put(&folder.path().join("config.yml"), &config);

        let container =
            &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(folder.path()).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        for variable in items(&container["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]).trim_start_matches('/'));
        }
        command.env("REGISTRY_HTTP_ADDR", port.to_string());
        let mut server = Server::start(&mut command, &folder.path().join("log"))?;
        let probe = text(&container["readinessProbe"]["httpGet"]["path"]);
        let is_ready = async || {
            ensure!(status(&port, probe, None)? == 200, "the probe fails");
            Ok(())
        };
        server.until(is_ready).await?;

        let secret = files_of(&rendered(&profile, &Step::Credentials, password)[0]);
        let config: Value = serde_json::from_str(&secret[".dockerconfigjson"])?;
        let basic = text(&config["auths"][summary(&profile).registry_address]["auth"]);
        assert_eq!(status(&port, "/v2/", Some(basic))?, 200);
        assert_eq!(status(&port, "/v2/", None)?, 401);
        assert_eq!(status(&port, "/v2/", Some(&STANDARD.encode("berth:wrong")))?, 401);
        assert!(status(&debug, "/debug/vars", None).is_err());
    }
    Ok(())
}

#[test]
fn a_password_that_bcrypt_would_cut_short_is_refused() {
    assert!(check_password(&"x".repeat(73).into()).is_err());
    assert!(check_password(&"".into()).is_err());
}
