//! Importing what kubeadm prints, and the CronJob that does it.

use anyhow::Result;
use berth_model::Timestamp;
use berth_model::checks::CertificateImport;
use berth_testkit::ControlPlane;
use serde_json::Value;

use crate::rig::create;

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

fn import(output: impl AsRef<str>) -> Result<CertificateImport> {
    Ok(berth_health::kubeadm::import(output.as_ref(), NOW)?)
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
        let variants: [String; 5] = [
            format!("{preamble}{output}Connection to cp-1 closed.\n$ "),
            output.replace('\n', "\r"),
            output.replace("  ", "\t").trim_end().into(),
            output.replace('\n', "  \n\n    "),
            marked,
        ];
        for variant in variants {
            assert_eq!(import(&variant)?, import(TEXT)?, "{variant}");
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
