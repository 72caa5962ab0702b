//! Which namespace an environment has, or may have.

use berth_environments::{default_namespaces, destined_for, is_infrastructure, is_reserved};
use berth_model::environment::{Environment, EnvironmentKey};
use berth_model::{Error, Namespace, Reason};
use berth_scheduler::Ledger;

use crate::{Control, Result};

pub(super) fn require_same(environment: &Environment, asked: Option<&Namespace>) -> Result<()> {
    let Environment { key, namespace, .. } = environment;
    match asked.filter(|asked| *asked != namespace) {
        Some(_) => Err(Error::invalid(
            "namespace",
            format!("{key} is in {namespace}, and cannot change it"),
        )),
        None => Ok(()),
    }
}

pub(super) fn require_free(
    ledger: &Ledger,
    key: &EnvironmentKey,
    namespace: &Namespace,
) -> Result<()> {
    let is_free =
        destined_for(namespace).is_none_or(|it| it == *key) && ledger.is_free_for(namespace, key);
    let taken = || {
        Error::new(Reason::NameTaken, format!("{namespace} is taken: choose another"))
            .at("namespace")
    };
    is_free.then_some(()).ok_or_else(taken)
}

impl Control {
    /// The one that it has or, for a first deploy, the one `asked` for or else the default.
    pub async fn environment_namespace(
        &self,
        key: &EnvironmentKey,
        asked: Option<Namespace>,
    ) -> Result<Namespace> {
        if let Some(stored) = self.store.environment(key).await? {
            return require_same(&stored, asked.as_ref()).map(|()| stored.namespace);
        }
        if let Some(name) =
            asked.as_ref().filter(|it| is_reserved(it.as_str()) || is_infrastructure(it.as_str()))
        {
            return Err(Error::invalid(
                "namespace",
                format!("{name} is kept for the cluster's own use"),
            ));
        }
        let key = key.clone();
        let choose = move |ledger: &Ledger, _| match asked {
            Some(asked) => require_free(ledger, &key, &asked).map(|()| asked),
            None => {
                let free = default_namespaces(&key).find(|it| ledger.is_free_for(it, &key));
                free.ok_or_else(|| Error::new(Reason::NameTaken, "no namespace is free"))
            }
        };
        self.leader.warmed_up().await.view(choose).await
    }
}
