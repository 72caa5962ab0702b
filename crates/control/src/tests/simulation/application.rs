//! The applications that callers make up, and how they change from one version to the next.

use fastrand::Rng;

use super::size::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    RollingUpdate { surge: usize },
    Recreate,
    DaemonSet,
    Job,
}

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Debug)]
#[debug("{name} {kind:?} {replicas} x {size:?} v{image}")]
pub struct Component {
    pub name: &'static str,
    pub kind: Kind,
    /// Unused for a DaemonSet.
    pub replicas: usize,
    pub size: Size,
    pub image: u32,
}

/// What Berth has to tell one component's pods from another's, and from strangers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The labels of the pod templates.
    Manifests,
    /// Only their requests.
    Components,
    /// The label `berth.dev/component`.
    LabelledComponents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Namespace,
    AllocationLabel,
}

#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("{form:?} by {scope:?} {components:?}")]
pub struct Application {
    pub form: Form,
    pub scope: Scope,
    pub components: Vec<Component>,
}

pub const NAMES: [&str; 4] = ["agent", "web", "worker", "batch"];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Component {
    fn random(rng: &mut Rng, name: &'static str) -> Self {
        let kind = match name {
            "agent" => Kind::DaemonSet,
            "web" => Kind::RollingUpdate { surge: pick(rng, &[0, 1, 1, 2]) },
            "worker" => Kind::Recreate,
            _ => Kind::Job,
        };
        let replicas = pick(rng, &[1, 1, 2, 3]);
        Self { name, kind, replicas, size: random_size(rng, name), image: 0 }
    }

    pub fn surge(&self) -> usize {
        match self.kind {
            Kind::RollingUpdate { surge } => surge.min(self.replicas),
            _ => 0,
        }
    }

    pub fn has_template_of(&self, other: &Self) -> bool {
        (self.name, self.size, self.image) == (other.name, other.size, other.image)
    }
}

/// No two components have the same requests, since those may be all that tells their pods apart.
fn random_size(rng: &mut Rng, name: &str) -> Size {
    let offset = NAMES.iter().position(|other| *other == name).unwrap() as i64;
    let cpu = pick(rng, &[500, 500, 1000, 1000, 1500, 2000, 3000]);
    Size { cpu, memory: pick(rng, &[512, 1024, 1024, 3072]) - 16 * offset }
}

impl Application {
    pub fn random(rng: &mut Rng) -> Self {
        let forms = [Form::Manifests, Form::Manifests, Form::Components, Form::LabelledComponents];
        let scope = pick(rng, &[Scope::Namespace, Scope::Namespace, Scope::AllocationLabel]);
        let mut application = Self { form: pick(rng, &forms), scope, components: Vec::new() };
        for _ in 0..pick(rng, &[1, 1, 2, 3]) {
            application.add_component(rng);
        }
        application
    }

    fn add_component(&mut self, rng: &mut Rng) {
        let name = pick(rng, &["agent", "web", "web", "worker", "batch"]);
        if self.component(name).is_none() {
            self.components.push(Component::random(rng, name));
        }
    }

    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components.iter().find(|component| component.name == name)
    }

    /// The next version, and whether the caller must tell Berth that every pod is replaced.
    pub fn changed(&self, rng: &mut Rng) -> (Self, bool) {
        let (mut next, index) = (self.clone(), rng.usize(..self.components.len()));
        let component = &mut next.components[index];
        match rng.u8(..8) {
            0 | 1 => component.replicas = rng.usize(1..=4),
            2..=4 => component.size = random_size(rng, component.name),
            5 if self.components.len() > 1 => _ = next.components.remove(index),
            5 => next.add_component(rng),
            _ if self.form == Form::Manifests => component.image += 1,
            _ => {
                next.components.iter_mut().for_each(|component| component.image += 1);
                return (next, true);
            }
        }
        (next, false)
    }
}
