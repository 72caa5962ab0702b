//! Importing what kubeadm prints, and the CronJob that does it.

use std::fs;

use anyhow::{Context, Result};
use berth_core::Timestamp;
use berth_core::checks::CertificateImport;
use berth_testkit::{ControlPlane, output_of, tool};
use serde_json::{Value, json};

use crate::rig::{create, end_of};

const NOW: Timestamp = Timestamp(7);

const TEXT: &str = "\
CERTIFICATE   EXPIRES                  RESIDUAL TIME   CERTIFICATE AUTHORITY   EXTERNALLY MANAGED
admin.conf    Mar 05, 2027 08:30 UTC   364d                                    no
apiserver     Jan 02, 2020 03:04 UTC   <invalid>       ca                      yes
!MISSING! super-admin.conf

CERTIFICATE AUTHORITY   EXPIRES                  RESIDUAL TIME   EXTERNALLY MANAGED
ca                      Mar 02, 2036 08:30 UTC   9y              no
!MISSING! etcd-ca
";

const JSON: &str = r#"{
  "certificates": [
    {"name": "admin.conf", "expirationDate": "2027-03-05T08:30:59Z", "missing": false},
    {"name": "apiserver", "expirationDate": "2020-01-02T04:04:05+01:00", "caName": "ca"},
    {"name": "super-admin.conf", "expirationDate": null, "missing": true}
  ],
  "certificateAuthorities": [
    {"name": "ca", "expirationDate": "2036-03-02T08:30:00Z"},
    {"name": "etcd-ca", "missing": true}
  ]
}
"#;

fn import(output: impl AsRef<[u8]>) -> Result<CertificateImport> {
    Ok(berth_health::kubeadm::import(output.as_ref(), NOW)?)
}

#[test]
fn both_outputs_of_the_real_kubeadm_import_to_the_same_list() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    // kubeadm also looks in /etc/kubernetes, where only root may read, so root is confined.
    let is_root = rustix::process::geteuid().is_root();
    let root = if is_root { "".into() } else { folder.display().to_string() };
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        "nodeRegistration": {"name": "cp-1", "criSocket": format!("unix://{root}/none.sock")},
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "v1.34.0",
        "certificatesDir": format!("{root}/pki"),
        "encryptionAlgorithm": "ECDSA-P256",
    });
    fs::write(folder.join("kubeadm.yaml"), format!("{init}\n---\n{cluster}\n"))?;
    let kubeadm = |arguments: &str| {
        let mut command = tool("kubeadm")?;
        command.current_dir(folder).env("HOME", format!("{root}/home")).args(arguments.split(' '));
        command.args(is_root.then(|| format!("--rootfs={}", folder.display())));
        output_of(command.arg(format!("--config={root}/kubeadm.yaml")))
    };
    kubeadm("init phase certs all")?;
    let check = "certs check-expiration --kubeconfig=none";
    let from_text = import(kubeadm(check)?)?;
    assert_eq!(from_text, import(kubeadm(&format!("{check} -o json"))?)?);

    assert_eq!((from_text.certificates.len(), from_text.missing.len()), (10, 4));
    for (name, authority, file) in [("etcd-peer", "etcd-ca", "etcd/peer"), ("ca", "", "ca")] {
        let found = from_text.certificates.iter().find(|found| found.name == name).context(name)?;
        let Timestamp(end) = end_of(folder, &format!("pki/{file}.crt"))?;
        assert_eq!(found.expire_time, Timestamp(end - end % 60_000));
        assert_eq!((found.authority.as_str(), found.is_authority), (authority, name == "ca"));
    }
    Ok(())
}

#[test]
fn expired_missing_and_unsigned_rows_are_read_in_both_forms() -> Result<()> {
    let imported = import(TEXT)?;
    let rows: Vec<_> = (imported.certificates.iter())
        .map(|found| (found.name.as_str(), found.authority.as_str(), found.expire_time.0 / 1000))
        .collect();
    let expected = [
        ("apiserver", "ca", 1_577_934_240),
        ("admin.conf", "", 1_804_235_400),
        ("ca", "", 2_088_059_400),
    ];
    assert_eq!(rows, expected);
    assert_eq!(imported.missing, ["etcd-ca", "super-admin.conf"]);
    assert_eq!((imported.time, import(JSON)?), (NOW, imported));
    Ok(())
}

#[test]
fn output_is_read_as_people_save_it() -> Result<()> {
    let preamble = "$ sudo kubeadm certs check-expiration\n\
        [check-expiration] Reading configuration from the cluster...\n\
        W0305 08:30:00.1 1 utils.go:69] The recommended value for \"clusterDNS\" is: [10.96.0.10]\n\n";
    for output in [TEXT, JSON] {
        let marked = format!("\u{feff}{}", output.replace('\n', "\r\n"));
        let variants: [Vec<u8>; 7] = [
            format!("{preamble}{output}Connection to cp-1 closed.\n$ ").into(),
            output.replace('\n', "\r").into(),
            output.replace("  ", "\t").trim_end().into(),
            output.replace('\n', "  \n\n    ").into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into(),
        ];
        for variant in variants {
            assert_eq!(import(&variant)?, import(TEXT)?, "{}", String::from_utf8_lossy(&variant));
        }
    }
    Ok(())
}

#[test]
fn output_that_is_damaged_or_of_something_else_is_refused_with_the_cause() {
    let cut = |output: &str, at| output.split(at).next().unwrap_or_default().to_owned();
    for (output, cause) in [
        (String::new(), "is not the output of `kubeadm"),
        ("sudo: kubeadm: command not found".into(), "is not the output of `kubeadm"),
        (cut(TEXT, "!MISSING!"), "is cut short"),
        (cut(TEXT, " 2036"), "line 7: \"ca Mar 02,\" is not a whole row"),
        (TEXT.replace("03:04 UTC", "03:04 CET"), "line 3: "),
        (TEXT.replace("Mar 05", "Feb 30"), "line 2: "),
        (TEXT.repeat(2), "lists admin.conf twice"),
        (JSON.repeat(2), "lists admin.conf twice"),
        (format!("\n\n{}", cut(JSON, "super")), "at line 7"),
        (JSON.replace("\"2036-03-02T08:30:00Z\"", "null"), "\"ca\" has no expirationDate"),
        (JSON.replace("apiserver", "\\u001b[2J"), "is not a certificate's name"),
        (r#"{"kind": "Pod"}"#.into(), "missing field `certificates`"),
        (r#"{"certificates": [{"name": "a", "missing": true}]}"#.into(), "on a control plane node"),
        (" ".repeat(1 << 20), "the limit is"),
    ] {
        let error = import(&output).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_api_server_accepts_the_cron_job_with_no_unknown_field() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let job: Value = serde_saphyr::from_str(include_str!("../../../../deploy/certs-cronjob.yaml"))?;
    let jobs = "/apis/batch/v1/namespaces/kube-system/cronjobs?dryRun=All&fieldValidation=Strict";
    assert_eq!(create(&plane, jobs, job).await?["metadata"]["name"], "berth-certs");
    Ok(())
}
