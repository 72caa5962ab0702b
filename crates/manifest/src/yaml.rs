//! Builds values from YAML events, within limits.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle};

use crate::field::{Step, path_text};
use crate::node::{Content, Entry, Node};
use crate::syntax::{self, TOO_DEEP, safe_steps};
use crate::{ManifestError, json, scalar};

const MAX_DEPTH: usize = 100;
/// 16 MiB of real manifests has about 800,000.
const MAX_VALUES: usize = 2_000_000;
const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// One document that is not empty.
pub(crate) struct Document {
    pub(crate) number: usize,
    pub(crate) value: Node,
}

/// Reads YAML documents, or JSON values one after another.
pub(crate) fn documents(text: &str) -> Result<Vec<Document>, ManifestError> {
    let mut builder = Builder { limit: Size::most_for(text), ..Builder::default() };
    let mut rest = text;
    while let Some((json, after)) = json::leading_object(rest) {
        builder.read(&json::printable(json))?;
        builder.lines_before += json.matches('\n').count();
        rest = after;
    }
    builder.read(rest)?;
    Ok(builder.documents)
}

/// How much has been built.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    /// Whoever walks the values, or writes them out, pays for each use of an alias.
    fn most_for(text: &str) -> Self {
        Self {
            values: MAX_VALUES.min(50_000 + text.len()),
            bytes: MAX_EXPANDED_BYTES.min((1 << 20) + 16 * text.len()),
        }
    }
}

struct Anchored {
    value: Node,
    size: Size,
    height: usize,
}

/// What a mapping's next value is for.
enum Key {
    Named(Arc<str>, usize),
    Merge,
}

enum Collection {
    Sequence(Vec<Node>),
    Mapping(Vec<Entry>, Option<Key>),
}

/// A collection whose end has not come yet.
struct Open {
    collection: Collection,
    line: usize,
    anchor: usize,
    size_before: Size,
    height: usize,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Document>,
    number: usize,
    lines_before: usize,
    open: Vec<Open>,
    anchors: HashMap<usize, Anchored>,
    size: Size,
    limit: Size,
}

type Built = Result<(), &'static str>;

impl Builder {
    fn read(&mut self, text: &str) -> Result<(), ManifestError> {
        // YAML limits a key to 1,024 characters, and JSON does not.
        let options =
            granit_parser::options! { emit_comments: false, simple_key_max_lookahead: 16_384 };
        let mut is_in_document = false;
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                self.number += usize::from(!is_in_document);
                let problem = syntax::problem(&error, text);
                self.refuse(self.lines_before + error.marker().line(), problem)
            })?;
            match event {
                Event::DocumentStart(..) => is_in_document = true,
                Event::DocumentEnd => is_in_document = false,
                _ => {}
            }
            let line = self.lines_before + span.start.line();
            self.take(event, line).map_err(|problem| self.refuse(line, problem))?;
        }
        Ok(())
    }

    fn take(&mut self, event: Event<'_>, line: usize) -> Built {
        let size_before = self.size;
        match event {
            Event::DocumentStart(..) => {
                self.number += 1;
                self.anchors.clear();
                Ok(())
            }
            Event::Scalar(text, style, anchor, tag) => {
                let awaited = self.awaited_key();
                let is_key = awaited.is_some();
                if let Some(key) = awaited.filter(|_| text == "<<" && style == ScalarStyle::Plain) {
                    *key = Some(Key::Merge);
                    return Ok(());
                }
                self.grow(Size { values: usize::from(!is_key), bytes: text.len() })?;
                let value = Node::from(scalar::resolve(&text, style, tag.as_deref())?).at(line);
                self.remember(anchor, &value, size_before, 0);
                self.place(value, 0)
            }
            Event::Alias(anchor) => {
                let anchored = self.anchors.get(&anchor).ok_or("is an alias inside its anchor")?;
                let Anchored { size, height, .. } = *anchored;
                let value = anchored.value.clone();
                self.grow(size)?;
                self.check_depth(height)?;
                self.place(value.at(line), height)
            }
            Event::SequenceStart(_, anchor, _) => {
                self.start(Collection::Sequence(Vec::new()), anchor, line)
            }
            Event::MappingStart(_, anchor, _) => {
                self.start(Collection::Mapping(Vec::new(), None), anchor, line)
            }
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            _ => Ok(()),
        }
    }

    fn awaited_key(&mut self) -> Option<&mut Option<Key>> {
        match &mut self.open.last_mut()?.collection {
            Collection::Mapping(_, key @ None) => Some(key),
            _ => None,
        }
    }

    fn start(&mut self, collection: Collection, anchor: usize, line: usize) -> Built {
        if self.awaited_key().is_some() {
            return Err("has a key that is not text; is this a template that was not rendered?");
        }
        let size_before = self.size;
        self.grow(Size { values: 1, bytes: 0 })?;
        self.check_depth(1)?;
        self.open.push(Open { collection, line, anchor, size_before, height: 1 });
        Ok(())
    }

    fn end(&mut self) -> Built {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let value = match open.collection {
            Collection::Sequence(items) => Node::list(items),
            Collection::Mapping(entries, _) => Node::map(entries),
        };
        self.remember(open.anchor, &value, open.size_before, open.height);
        self.place(value.at(open.line), open.height)
    }

    fn remember(&mut self, anchor: usize, value: &Node, before: Size, height: usize) {
        if anchor != 0 {
            let values = self.size.values - before.values;
            let size = Size { values: values.max(1), bytes: self.size.bytes - before.bytes };
            self.anchors.insert(anchor, Anchored { value: value.clone(), size, height });
        }
    }

    /// Puts a finished value where it belongs.
    fn place(&mut self, value: Node, height: usize) -> Built {
        let Some(parent) = self.open.last_mut() else {
            if !value.is_null() {
                self.documents.push(Document { number: self.number, value });
            }
            return Ok(());
        };
        parent.height = parent.height.max(height + 1);
        match &mut parent.collection {
            Collection::Sequence(items) => items.push(value),
            Collection::Mapping(entries, key) => match key.take() {
                None => *key = Some(Key::Named(key_text(&value)?, value.line)),
                Some(Key::Merge) => merge(entries, &value)?,
                Some(Key::Named(name, line)) => entries.push((name, value.at(line))),
            },
        }
        Ok(())
    }

    fn grow(&mut self, by: Size) -> Built {
        self.size.values += by.values;
        self.size.bytes += by.bytes;
        if self.size.values > MAX_VALUES || self.size.bytes > MAX_EXPANDED_BYTES {
            return Err("with aliases expanded, the text is over two million values or 32 MiB");
        }
        if self.size.values > self.limit.values || self.size.bytes > self.limit.bytes {
            return Err("with aliases expanded, the text is too many times its own size");
        }
        Ok(())
    }

    fn check_depth(&self, height: usize) -> Built {
        if self.open.len() + height > MAX_DEPTH { Err(TOO_DEEP) } else { Ok(()) }
    }

    fn refuse(&self, line: usize, problem: &str) -> ManifestError {
        let steps = self.open.iter().map_while(|open| match &open.collection {
            Collection::Sequence(items) => Some(Step::Index(items.len())),
            Collection::Mapping(_, Some(Key::Named(name, _))) => Some(Step::Key(name)),
            Collection::Mapping(..) => None,
        });
        ManifestError::at(self.number, line, &path_text(safe_steps(steps)), problem)
    }
}

fn key_text(key: &Node) -> Result<Arc<str>, &'static str> {
    match &key.content {
        Content::Text(text) => Ok(Arc::clone(text)),
        _ => key.scalar_text().map(Into::into).ok_or("has a key that is not text"),
    }
}

/// kubectl lets `<<` overwrite the keys before it, and the first of several sources win.
fn merge(entries: &mut Vec<Entry>, sources: &Node) -> Built {
    let sources = if sources.is_list() { sources.items() } else { std::slice::from_ref(sources) };
    for source in sources.iter().rev() {
        if !source.is_map() {
            return Err("<< takes only mappings");
        }
        entries.extend_from_slice(source.entries());
    }
    Ok(())
}
