//! Berth trusts the certificates that kubectl trusts, and no others.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::v1::TestConnectionRequest;
use berth_testkit::{ControlPlane, User, output_of, tool};
use serde_json::{Value, json};

use crate::deployment::{Berth, Mode};
use crate::environments::rig::kubectl;

const LEAF: &str = "-addext basicConstraints=CA:FALSE";

/// Each is for the host of its name, with its curve, its issuer if it has one, and openssl's flags.
const CERTIFICATES: [(&str, &str, &str, &str); 13] = [
    ("ca", "P-256", "", ""),
    ("ca521", "P-521", "", ""),
    ("self-signed", "P-256", "", ""),
    ("expired", "P-256", "", "-not_before 20200101000000Z -not_after 20210101000000Z"),
    ("for-clients", "P-256", "", "-addext extendedKeyUsage=clientAuth"),
    ("leaf", "P-256", "ca", LEAF),
    ("marked", "P-256", "ca", ""),
    ("long-hash", "P-256", "ca", "-sha512 -addext basicConstraints=CA:FALSE"),
    ("key521", "P-521", "ca", LEAF),
    ("by521", "P-256", "ca521", LEAF),
    ("all521", "P-521", "ca521", "-sha512 -addext basicConstraints=CA:FALSE"),
    ("client521", "P-521", "ca521", LEAF),
    ("other521", "P-521", "", "-subj /O=system:masters/CN=ca521"),
];

fn openssl(folder: &Path, line: &str) -> Result<String> {
    output_of(tool("openssl")?.current_dir(folder).args(line.split_whitespace()))
}

#[tokio::test]
async fn a_certificate_is_trusted_if_kubectl_trusts_it_or_else_refused_in_words() -> Result<()> {
    let (berth, plane) = tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::borrow([]))?;
    let folder = berth.folder.path();
    let mut flags = vec![format!("--client-ca-file={}/ca521.crt", folder.display())];
    for (name, curve, issuer, more) in CERTIFICATES {
        let signer = format!("-CA {issuer}.crt -CAkey {issuer}.key");
        let request = format!(
            "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:{curve} -keyout {name}.key \
             -out {name}.crt -subj /O=system:masters/CN={name} -addext subjectAltName=DNS:{name} {} {more}",
            if issuer.is_empty() { "" } else { &signer },
        );
        openssl(folder, &request)?;
        let file = folder.join(name);
        flags.push(format!(
            "--tls-sni-cert-key={0}.crt,{0}.key:{name},alias-{name}",
            file.display()
        ));
    }
    let member = plane.start_member(&Vec::from_iter(flags.iter().map(String::as_str))).await?;
    let embedded = |file: &str| STANDARD.encode(fs::read(folder.join(file)).unwrap());
    let kubeconfig = |host: &str, authority: &str| {
        let mut kubeconfig = plane.kubeconfig(User::Berth).unwrap();
        let mut cluster =
            json!({"server": format!("https://{}", member.address()), "tls-server-name": host});
        match authority {
            "" => cluster["insecure-skip-tls-verify"] = true.into(),
            _ => {
                cluster["certificate-authority-data"] = embedded(&format!("{authority}.crt")).into()
            }
        }
        kubeconfig["clusters"][0]["cluster"] = cluster;
        kubeconfig
    };
    let judge = async |kubeconfig: Value| {
        let kubeconfig = kubeconfig.to_string();
        let theirs = kubectl(&kubeconfig, "get --raw /api/v1/nodes", "").is_ok();
        let request = TestConnectionRequest { kubeconfig, ..Default::default() };
        (theirs, berth.client.clusters().test_connection(request).await.unwrap().into_inner().error)
    };

    for (host, authority, kubectl_accepts, words) in [
        ("self-signed", "self-signed", true, ""),
        ("leaf", "leaf", true, ""),
        ("leaf", "ca", true, ""),
        ("key521", "ca", true, ""),
        ("key521", "", true, ""),
        ("by521", "ca521", true, ""),
        ("all521", "ca521", true, ""),
        ("marked", "marked", true, ""),
        ("long-hash", "long-hash", true, ""),
        ("marked", "ca", true, "is marked as an authority's (CA:TRUE)"),
        ("long-hash", "ca", true, "is signed in a way that Berth cannot verify"),
        ("self-signed", "ca", false, "no authority that the kubeconfig trusts"),
        ("alias-self-signed", "self-signed", false, "not valid for name"),
        ("expired", "expired", false, "certificate expired"),
        ("for-clients", "for-clients", false, "is not for a server's use"),
        ("key521", "leaf", false, "UnknownIssuer"),
        ("all521", "other521", false, "has a signature that does not verify"),
    ] {
        let (theirs, error) = judge(kubeconfig(host, authority)).await;
        assert_eq!(theirs, kubectl_accepts, "{host} by {authority}");
        let is_expected = error.contains(words) && error.is_empty() == words.is_empty();
        assert!(is_expected, "{host} by {authority}: {error}");
    }

    openssl(folder, "ec -in client521.key -out sec1.key")?;
    for (key, words) in [("client521.key", ""), ("sec1.key", ""), ("key521.key", "does not belong")]
    {
        let mut kubeconfig = kubeconfig("leaf", "ca");
        kubeconfig["users"][0]["user"] = json!({"client-certificate-data": embedded("client521.crt"), "client-key-data": embedded(key)});
        let (theirs, error) = judge(kubeconfig).await;
        assert!(theirs == error.is_empty() && error.contains(words), "{key}: {error}");
        assert_eq!(theirs, words.is_empty(), "{key}");
    }
    Ok(())
}
