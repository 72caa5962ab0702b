//! Finds an administrator's keys in a Secret, as MinIO's usual installers write them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use secrecy::SecretString;

const PAIRS: [(&str, &str); 6] = [
    ("accesskey", "secretkey"),
    ("rootUser", "rootPassword"),
    ("root-user", "root-password"),
    ("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"),
    ("CONSOLE_ACCESS_KEY", "CONSOLE_SECRET_KEY"),
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
];

pub(crate) struct Keys {
    pub(super) access: String,
    pub(super) secret: SecretString,
    /// PEM certificates to trust in place of the system's.
    pub(super) authority: Option<String>,
}

/// A line of the operator's `config.env`.
fn variable(line: &str) -> Option<(String, String)> {
    let line = line.trim();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let unquoted =
        ['"', '\''].into_iter().find_map(|mark| value.strip_prefix(mark)?.strip_suffix(mark));
    Some((name.trim().into(), unquoted.unwrap_or(value).into()))
}

impl Keys {
    /// The error completes "the Secret ...".
    pub(crate) fn read(secret: &Secret) -> Result<Self, &'static str> {
        // A value that was made with `echo`, or from a file, has more than the key in it.
        let decode = |(name, value): (&String, &ByteString)| {
            let value = str::from_utf8(&value.0).ok()?;
            Some((name.clone(), value.trim_start_matches('\u{feff}').trim().to_owned()))
        };
        let mut values: BTreeMap<String, String> =
            secret.data.iter().flatten().filter_map(decode).collect();
        let script = values.remove("config.env").unwrap_or_default();
        values.extend(script.lines().filter_map(variable));
        values.retain(|_, value| !value.is_empty());

        let pair =
            PAIRS.iter().find_map(|(access, secret)| values.get(*access).zip(values.get(*secret)));
        let (access, secret) =
            pair.ok_or("has no keys that Berth knows, such as accesskey and secretkey")?;
        // The signer panics on a key that cannot be part of a header.
        if access.chars().any(char::is_control) {
            return Err("has an access key with a control character");
        }
        let authority = values.get("ca.crt").cloned();
        Ok(Self { access: access.clone(), secret: secret.as_str().into(), authority })
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn read(entries: &[(&str, &str)]) -> Result<String, &'static str> {
        let data = entries.iter().map(|&(name, value)| (name.into(), ByteString(value.into())));
        Keys::read(&Secret { data: Some(data.collect()), ..Secret::default() })
            .map(|k| format!("{}:{}", k.access, k.secret.expose_secret()))
    }

    #[test]
    fn keys_are_found_as_installers_and_editors_leave_them() {
        let script =
            "# root\r\nexport MINIO_ROOT_USER=\"me\"\r\nexport MINIO_ROOT_PASSWORD='a=b'\r\n";
        for entries in [
            &[("rootUser", "me"), ("rootPassword", "a=b")][..],
            &[("accesskey", "\u{feff}me\r\n"), ("secretkey", "a=b\n")],
            &[("accesskey", ""), ("secretkey", ""), ("config.env", script)],
        ] {
            assert_eq!(read(entries).as_deref(), Ok("me:a=b"));
        }
        assert!(read(&[("rootUser", "me"), ("secretkey", "a")]).unwrap_err().contains("no keys"));
        assert!(
            read(&[("accesskey", "m\ne"), ("secretkey", "a")]).unwrap_err().contains("control")
        );
    }
}
