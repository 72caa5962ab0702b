//! What a bearer token says of itself, if it is a JWT. Nothing is verified.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::Kubeconfig;
use crate::rbac::{ACCOUNT, USUAL_NAMESPACE};

#[derive(Deserialize)]
pub(crate) struct Claims {
    pub(crate) exp: Option<f64>,
    sub: Option<String>,
}

impl Claims {
    pub(crate) fn of(token: &str) -> Option<Self> {
        let [_, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?).ok()
    }
}

impl Kubeconfig {
    /// Whether it signs in as Berth's ServiceAccount, in a namespace that deploy/rbac does not name.
    pub fn has_account_elsewhere(&self) -> bool {
        let user = Claims::of(self.user.token.trim()).and_then(|claims| claims.sub);
        let account = user.as_deref().and_then(|it| it.strip_prefix("system:serviceaccount:"));
        let account = account.and_then(|it| it.split_once(':'));
        account.is_some_and(|(namespace, name)| name == ACCOUNT && namespace != USUAL_NAMESPACE)
    }
}
