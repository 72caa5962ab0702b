//! Works out an [`Expression`] for one object.

use std::collections::HashMap;

use serde_json::Value;

use super::expression::{Expression, Function, Path};
use crate::field::{Field, Read, Step};
use crate::node::{Content, Node};

/// The variables of an `each`.
pub(super) const ITEM: &str = "item";
pub(super) const KEY: &str = "key";

#[derive(Clone)]
pub(crate) enum Evaluated<'a> {
    /// One field, as it was written.
    Written(Field<'a>),
    Built(Node),
}

impl<'a> Evaluated<'a> {
    pub(crate) fn node(&self) -> &Node {
        match self {
            Self::Written(field) => field.value,
            Self::Built(node) => node,
        }
    }

    /// An error in a built value has the right line, and a path that starts with `name`.
    pub(crate) fn field<'s>(&'s self, root: &Field<'s>, name: &'s str) -> Field<'s> {
        match self {
            Self::Written(field) => field.clone(),
            Self::Built(node) => root.child(Step::Key(name), node),
        }
    }

    pub(crate) fn is_true(&self) -> bool {
        let node = self.node();
        !(node.is_null() || node.as_bool() == Some(false) || *node == "")
            && node.as_number() != Some(&0.into())
    }
}

fn built<'a>(value: impl Into<Value>) -> Evaluated<'a> {
    Evaluated::Built(value.into().into())
}

/// An object, and the variables that stand for parts of it or of another.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub(super) root: Field<'a>,
    pub(super) variables: Vec<(&'a str, Evaluated<'a>)>,
}

impl<'a> Scope<'a> {
    pub(super) fn evaluate(&self, expression: &'a Expression) -> Read<Evaluated<'a>> {
        let node = |part| Read::Ok(self.evaluate(part)?.node().clone());
        Ok(Evaluated::Built(match expression {
            Expression::Field(path) => return self.follow(path),
            Expression::Call(function, arguments) => return self.call(*function, arguments),
            Expression::Literal(value) => value.clone(),
            Expression::Text(parts) => {
                let parts = parts.iter().map(|part| Ok(node(part)?.scalar_text()));
                let text = parts.collect::<Read<Option<String>>>()?;
                text.as_deref().map(Node::from).unwrap_or_default()
            }
            Expression::List(items) => set_items(items.iter().map(node).collect::<Read<_>>()?),
            Expression::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), node(value)?)));
                let mut entries: Vec<_> = entries.collect::<Read<_>>()?;
                entries.retain(|(_, value)| !value.is_null());
                if entries.is_empty() { Node::default() } else { Node::map(entries) }
            }
        }))
    }

    pub(super) fn count(&self, expression: &'a Expression) -> Read<Option<u32>> {
        self.evaluate(expression)?.field(&self.root, "replicas").count()
    }

    /// A scope for each item of a list, or each entry of a mapping.
    pub(super) fn each(&self, collection: &'a Expression) -> Read<Vec<Self>> {
        let parts: Vec<_> = match self.evaluate(collection)? {
            Evaluated::Written(field) if field.value.is_map() => {
                let entries = field.entries()?.into_iter();
                entries.map(|(key, item)| (built(key), Evaluated::Written(item))).collect()
            }
            Evaluated::Written(field) => {
                numbered(field.rules()?.into_iter().map(Evaluated::Written))
            }
            Evaluated::Built(list) => numbered(list.items().iter().cloned().map(Evaluated::Built)),
        };
        let scope = |(key, item)| {
            let mut scope = self.clone();
            scope.variables.extend([(KEY, key), (ITEM, item)]);
            scope
        };
        Ok(parts.into_iter().map(scope).collect())
    }

    fn follow(&self, Path(keys): &'a Path) -> Read<Evaluated<'a>> {
        let (start, keys) = match self.variables.iter().rfind(|(name, _)| *name == keys[0]) {
            Some((_, value)) => (value.clone(), &keys[1..]),
            None => (Evaluated::Written(self.root.clone()), &keys[..]),
        };
        keys.iter().try_fold(start, |value, key| match value {
            _ if let (true, Ok(index)) = (value.node().is_list(), key.parse::<usize>()) => {
                Ok(Evaluated::Built(value.node().items().get(index).cloned().unwrap_or_default()))
            }
            Evaluated::Written(field) => field.entry(key).map(Evaluated::Written),
            Evaluated::Built(node) => Ok(Evaluated::Built(node[key].clone())),
        })
    }

    fn call(&self, function: Function, arguments: &'a [Expression]) -> Read<Evaluated<'a>> {
        let argument = |index| arguments.get(index).map_or(Ok(built(())), |it| self.evaluate(it));
        let set = || -> Read<Vec<_>> {
            let all: Vec<_> = arguments.iter().map(|it| self.evaluate(it)).collect::<Read<_>>()?;
            Ok(all.into_iter().filter(|it| !it.node().is_null()).collect())
        };
        let reduce = |combine: fn(u32, u32) -> u32| {
            let counts: Vec<_> = arguments.iter().map(|it| self.count(it)).collect::<Read<_>>()?;
            Ok(built(counts.into_iter().flatten().reduce(combine)))
        };
        match function {
            Function::First => Ok(set()?.into_iter().next().unwrap_or(built(()))),
            Function::Min => reduce(u32::min),
            Function::Max => reduce(u32::max),
            Function::Sum => reduce(u32::saturating_add),
            Function::Difference => reduce(u32::saturating_sub),
            Function::Product => reduce(u32::saturating_mul),
            Function::Equals => Ok(built(argument(0)?.node() == argument(1)?.node())),
            Function::Not => Ok(built(!argument(0)?.is_true())),
            Function::If => argument(if argument(0)?.is_true() { 1 } else { 2 }),
            Function::Lowercase => Ok(built(argument(0)?.node().as_str().map(str::to_lowercase))),
            Function::Each => {
                let item = |scope: &Self| Ok(scope.evaluate(&arguments[1])?.node().clone());
                let items = self.each(&arguments[0])?.iter().map(item).collect::<Read<_>>()?;
                Ok(Evaluated::Built(set_items(items)))
            }
            Function::Merge => {
                let over = |base: Evaluated<'a>, more: Evaluated<'a>| {
                    Evaluated::Built(merged(base.node(), more.node()))
                };
                Ok(set()?.into_iter().reduce(over).unwrap_or(built(())))
            }
        }
    }
}

fn numbered<'a>(items: impl Iterator<Item = Evaluated<'a>>) -> Vec<(Evaluated<'a>, Evaluated<'a>)> {
    items.enumerate().map(|(index, item)| (built(index), item)).collect()
}

/// Unset if none is set.
fn set_items(mut items: Vec<Node>) -> Node {
    items.retain(|item| !item.is_null());
    if items.is_empty() { Node::default() } else { Node::list(items) }
}

/// As in a strategic merge patch, items of one name become one.
fn merged(base: &Node, more: &Node) -> Node {
    match (&base.content, &more.content) {
        (_, Content::Null) => base.clone(),
        (Content::Map(entries), Content::Map(others)) => {
            let others = others.iter().map(|(key, value)| (key.clone(), merged(&base[key], value)));
            Node::map(entries.iter().cloned().chain(others).collect()).at(base.line.max(more.line))
        }
        (Content::List(items), Content::List(others)) => {
            let named = items.iter().enumerate();
            let mut places: HashMap<_, _> =
                named.filter_map(|(place, item)| Some((item["name"].as_str()?, place))).collect();
            let mut items = items.to_vec();
            for other in others.iter() {
                match other["name"].as_str().and_then(|name| places.remove(name)) {
                    Some(place) => items[place] = merged(&items[place], other),
                    None => items.push(other.clone()),
                }
            }
            Node::list(items).at(base.line.max(more.line))
        }
        _ => more.clone(),
    }
}
