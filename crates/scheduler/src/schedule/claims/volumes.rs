//! Which volumes are mounted where, and whether a node can mount those of one more pod.

use std::collections::{HashMap, HashSet};

use berth_model::objects::{Sharing, Volume};

use super::Key;
use super::mounts::{Mount, Supply};
use crate::node_set::NodeSet;
use crate::schedule::Violation;

/// One claim of a pod that has a node.
pub(super) struct Attachment<'a> {
    key: Option<Key>,
    /// The free volume that it binds.
    volume: Option<(&'a str, &'a Volume)>,
    driver: Option<&'a str>,
}

#[derive(Clone)]
pub(super) struct Volumes<'a> {
    node_set: &'a NodeSet,
    /// The nodes of each claim that a pod mounts.
    mounted: HashMap<Key, HashSet<usize>>,
    /// By node and driver.
    attached: HashMap<(usize, &'a str), u32>,
    /// The free volumes that have been given to a claim here.
    taken: HashSet<&'a str>,
    given: HashMap<Key, &'a Volume>,
}

impl<'a> Volumes<'a> {
    pub(super) fn new(node_set: &'a NodeSet) -> Self {
        let (mounted, attached) = (HashMap::new(), HashMap::new());
        Self { node_set, mounted, attached, taken: HashSet::new(), given: HashMap::new() }
    }

    pub(super) fn is_mounted(&self, key: &Key) -> bool {
        self.mounted.contains_key(key)
    }

    pub(super) fn plan<'m>(
        &self,
        mounts: impl Iterator<Item = &'m Mount<'a>>,
        node: usize,
    ) -> Result<Vec<Attachment<'a>>, Violation>
    where
        'a: 'm,
    {
        let mut plan = Vec::new();
        for mount in mounts {
            match (mount.sharing, mount.key.as_ref().and_then(|key| self.mounted.get(key))) {
                (Sharing::OnePod, Some(_)) => return Err(Violation::SinglePodClaim),
                (_, Some(nodes)) if nodes.contains(&node) => continue,
                (Sharing::OneNode, Some(_)) => return Err(Violation::SingleNodeClaim),
                (Sharing::Many, _) | (_, None) => {}
            }
            let attachment = self.attachment(mount, node, &plan)?;
            if let Some((driver, limit)) =
                attachment.driver.and_then(|it| Some((it, self.limit(node, it)?)))
            {
                let planned = plan.iter().filter(|it| it.driver == Some(driver)).count();
                let attached = self.attached.get(&(node, driver)).copied().unwrap_or(0);
                if attached as usize + planned >= limit as usize {
                    return Err(Violation::AttachLimit);
                }
            }
            plan.push(attachment);
        }
        Ok(plan)
    }

    fn limit(&self, node: usize, driver: &str) -> Option<u32> {
        let name = &self.node_set[self.node_set.model_of(node)?].name;
        self.node_set
            .observation
            .objects
            .csi_nodes
            .read()
            .ok()?
            .get(name.as_str())?
            .attach_limit(driver)
    }

    fn attachment(
        &self,
        mount: &Mount<'a>,
        index: usize,
        planned: &[Attachment<'a>],
    ) -> Result<Attachment<'a>, Violation> {
        let (key, node) = (mount.key.clone(), &self.node_set[index]);
        let given = key.as_ref().and_then(|key| self.given.get(key));
        let (volume, driver) = match (given, &mount.supply) {
            (Some(volume), _) | (_, Supply::Bound(volume)) if volume.reaches(node) => {
                (None, volume.driver())
            }
            (Some(_), _) | (_, Supply::Bound(_)) => return Err(Violation::VolumeElsewhere),
            (None, Supply::Unknown) => (None, None),
            (None, Supply::Unbound { free, waits_for_pod, class, selected_node }) => {
                if selected_node.is_some_and(|name| name != node.name.as_str()) {
                    return Err(Violation::VolumeElsewhere);
                }
                let is_free = |name: &str| {
                    !self.taken.contains(name)
                        && planned.iter().all(|it| it.volume.is_none_or(|(other, _)| other != name))
                };
                let found =
                    free.iter().find(|it| is_free(it.0) && (!waits_for_pod || it.1.reaches(node)));
                match (found, class) {
                    (Some(found), _) if found.1.reaches(node) => (Some(*found), found.1.driver()),
                    (Some(_), _) => return Err(Violation::VolumeElsewhere),
                    (None, Some(class)) if class.allows(node) => (None, Some(class.driver())),
                    (None, Some(_)) => return Err(Violation::ClassElsewhere),
                    (None, None) => return Err(Violation::NoVolume),
                }
            }
        };
        Ok(Attachment { key, volume, driver })
    }

    pub(super) fn attach(&mut self, plan: impl IntoIterator<Item = Attachment<'a>>, node: usize) {
        for Attachment { key, volume, driver } in plan {
            self.taken.extend(volume.map(|(name, _)| name));
            self.given.extend(key.clone().zip(volume.map(|(_, volume)| volume)));
            let is_new = key.is_none_or(|key| self.mounted.entry(key).or_default().insert(node));
            if let Some(driver) = driver.filter(|_| is_new) {
                *self.attached.entry((node, driver)).or_default() += 1;
            }
        }
    }

    /// For a claim that no pod mounts. Returns whether it gets a volume, now or with its first pod.
    pub(super) fn bind(&mut self, Mount { key, supply, .. }: &Mount<'a>) -> bool {
        let (Some(key), Supply::Unbound { free, waits_for_pod: false, class, .. }) = (key, supply)
        else {
            return true;
        };
        if !self.given.contains_key(key)
            && let Some((name, volume)) = free.iter().find(|it| !self.taken.contains(it.0))
        {
            self.taken.insert(name);
            self.given.insert(key.clone(), volume);
        }
        self.given.contains_key(key) || class.is_some()
    }

    /// For a pod that has its node, whatever rule that breaks.
    pub(super) fn force(&mut self, mount: &Mount<'a>, node: usize) {
        let unknown = |_| Attachment { key: mount.key.clone(), volume: None, driver: None };
        self.attach([self.attachment(mount, node, &[]).unwrap_or_else(unknown)], node);
    }
}
