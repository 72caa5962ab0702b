//! A file that a profile is read from, and errors that point into it.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::{Spanned, UserMessageFormatter};

/// Why a profile is refused. It displays as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ProfileError {
    pub file: PathBuf,
    /// From 1, if the fault has one.
    pub line: Option<u64>,
    pub message: String,
}

impl ProfileError {
    pub(super) fn new(file: &Path, line: Option<u64>, message: impl fmt::Display) -> Self {
        Self { file: file.into(), line, message: message.to_string() }
    }
}

/// The shipped profiles, and under a folder the files that they name.
pub(super) const SHIPPED: [(&str, &str); 5] = [
    ("default.yaml", include_str!("../../profiles/default.yaml")),
    ("full.yaml", include_str!("../../profiles/full.yaml")),
    ("k3s.yaml", include_str!("../../profiles/k3s.yaml")),
    ("logging.yaml", include_str!("../../profiles/logging.yaml")),
    ("addons/logging.yaml", include_str!("../../profiles/addons/logging.yaml")),
];

#[derive(Clone)]
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
    is_shipped: bool,
}

impl Source {
    pub(super) fn shipped((path, text): (&str, &str)) -> Self {
        Self { path: path.into(), text: text.into(), is_shipped: true }
    }

    pub(super) fn read(path: &Path) -> Result<Self, ProfileError> {
        let bytes = fs::read(path).map_err(|error| ProfileError::new(path, None, error))?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| ProfileError::new(path, None, "it must be saved as UTF-8"))?;
        Ok(Self {
            path: path.into(),
            text: text.trim_start_matches('\u{feff}').into(),
            is_shipped: false,
        })
    }

    /// A file that this one names.
    pub(super) fn sibling(&self, name: &str) -> Result<Self, ProfileError> {
        match SHIPPED.into_iter().find(|(path, _)| self.is_shipped && *path == name) {
            Some(file) => Ok(Self::shipped(file)),
            None => Self::read(&self.path.with_file_name(name)),
        }
    }

    pub(super) fn json(&self) -> Result<Value, ProfileError> {
        serde_saphyr::from_str(&self.text).map_err(|error| {
            let line = error.location().map(|place| place.line());
            let message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
            ProfileError::new(&self.path, line, message)
        })
    }

    /// Reads a value that has this file's shape, and is at fault only where this file is.
    pub(super) fn typed<T: DeserializeOwned>(&self, value: &Value) -> Result<T, ProfileError> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let key = |segment: &Segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            };
            let keys: Vec<_> = error.path().iter().map(key).collect();
            self.error(&keys, error.inner())
        })
    }

    /// An error at the value that these keys and indices lead to, or as near as the file goes.
    pub(super) fn error(&self, keys: &[impl AsRef<str>], why: impl fmt::Display) -> ProfileError {
        let keys: Vec<_> = keys.iter().map(AsRef::as_ref).collect();
        let line = Cell::new(1);
        // The search stops where it arrives, which the parser takes for an error.
        serde_saphyr::with_deserializer_from_str(&self.text, |yaml| {
            Seek { keys: &keys, line: &line }.deserialize(yaml)
        })
        .ok();
        let colon = if keys.is_empty() { "" } else { ": " };
        ProfileError::new(&self.path, Some(line.get()), format!("{}{colon}{why}", keys.join(".")))
    }
}

/// Follows keys into a document, noting the line of each.
struct Seek<'a> {
    keys: &'a [&'a str],
    line: &'a Cell<u64>,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((wanted, keys)) = self.keys.split_first() else { return Ok(()) };
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            if key.value == *wanted {
                self.line.set(key.referenced.line());
                return map.next_value_seed(Seek { keys, ..self });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Some((index, keys)) = self.keys.split_first() else { return Ok(()) };
        for _ in 0..index.parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        if !keys.is_empty() {
            list.next_element_seed(Seek { keys, ..self })?;
        } else if let Some(item) = list.next_element::<Spanned<IgnoredAny>>()? {
            self.line.set(item.referenced.line());
        }
        Ok(())
    }
}
