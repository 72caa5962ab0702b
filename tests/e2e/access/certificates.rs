//! Client certificates, and files that change under a running server.

use std::fs;

use anyhow::{Result, ensure};
use berth_testkit::{Authority, eventually, output_of};
use serde_json::json;

use super::rig::{NAME, Secured, Visitor, text};
use super::roles::knock;
use crate::deployment::Mode;

#[tokio::test]
async fn a_certificate_gets_the_role_of_its_name_and_new_files_need_no_restart() -> Result<()> {
    let rig = Secured::start(Mode::Embedded, async |berth, authority| {
        let clients = berth.folder.path().join("clients.crt");
        fs::copy(authority.certificate(), &clients)?;
        berth.settings.insert("BERTH_TLS_CLIENT_CA_FILE", text(clients));
        Ok(())
    })
    .await?;
    let (second, nobody) = (Authority::new("second")?, rig.admin.with_token(None));
    let pools = |visitor: &Visitor| visitor.call("Pool/ListPools", json!({}));

    let by_name = nobody.showing(&rig.authority.issue("dashboard", "")?);
    by_name.is_refused(
        "Pool/ListPools",
        json!({}),
        r#"role to the client certificate "dashboard""#,
    );
    rig.visitor("dashboard", "VIEWER", json!({"certificate": "dashboard"}))?;
    pools(&by_name)?;
    by_name.is_denied("Pool/CreatePool", json!({"pool": {"name": "p"}}));
    by_name.with_token(Some("guess")).is_refused("Pool/ListPools", json!({}), "Unauthenticated");

    let workload = rig.authority.issue("workload", "DNS:other,URI:spiffe://test/ops")?;
    rig.visitor("ops", "ADMIN", json!({"certificate": "spiffe://test/ops"}))?;
    let mut command = rig.berth.command("berth")?;
    command.env("BERTH_CLIENT_CERT_FILE", &workload.certificate);
    output_of(
        command.env("BERTH_CLIENT_KEY_FILE", &workload.key).args(["token", "revoke", "ops"]),
    )?;
    assert_eq!(rig.audited(json!({"caller": "ops"}))?, ["ops RevokeToken OK"]);
    nobody.showing(&workload).is_refused("Pool/ListPools", json!({}), "Unauthenticated");

    let namesake = nobody.showing(&second.issue("dashboard", "")?);
    assert!(knock(&namesake.client()?, "/berth.v1.PoolService/ListPools").await.is_err());

    // Half a renewal changes nothing.
    let open = rig.admin.client()?;
    knock(&open, "/berth.v1.PoolService/ListPools").await?;
    let renewed = second.issue("server", &format!("DNS:{NAME}"))?;
    fs::copy(&renewed.key, &rig.server.key)?;
    eventually(async || {
        ensure!(rig.berth.logs().contains("keeping the TLS files that were read before"));
        Ok(())
    })
    .await?;
    pools(&by_name)?;

    let as_saved = |file| {
        Ok::<_, std::io::Error>(format!(
            "\u{feff}{}",
            fs::read_to_string(file)?.replace('\n', "\r\n")
        ))
    };
    fs::write(&rig.server.certificate, as_saved(renewed.certificate)?)?;
    fs::write(rig.berth.folder.path().join("clients.crt"), as_saved(second.certificate())?)?;
    let trusting =
        |visitor: &Visitor| Visitor { trusts: text(second.certificate()), ..visitor.clone() };
    eventually(async || {
        knock(&trusting(&namesake).client()?, "/berth.v1.PoolService/ListPools")
            .await
            .map_err(Into::into)
    })
    .await?;
    assert!(knock(&trusting(&by_name).client()?, "/berth.v1.PoolService/ListPools").await.is_err());
    assert!(knock(&rig.admin.client()?, "/berth.v1.PoolService/ListPools").await.is_err());
    knock(&open, "/berth.v1.PoolService/ListPools").await?;
    Ok(())
}
