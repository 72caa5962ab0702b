//! Gathers files of manifests into one text, and traces an error in it back to its file.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::IgnoredAny;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

struct File {
    name: String,
    /// It ends with a line break.
    text: String,
    is_json: bool,
}

/// JSON files come first, since only there may values follow one another with no `---`.
#[derive(Default)]
pub struct Manifests(Vec<File>);

/// A file's name for messages, and its text. `-` is standard input.
pub fn read_text(path: &Path) -> Result<(String, String)> {
    let mut piped = Vec::new();
    let (name, bytes) = match path == "-" {
        true => ("standard input".into(), io::stdin().read_to_end(&mut piped).map(|_| piped)),
        false => (path.display().to_string(), fs::read(path)),
    };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    text_of(&name, &bytes).map(|text| (name, text))
}

fn text_of(name: &str, bytes: &[u8]) -> Result<String> {
    // A byte order mark overrides the encoding, as for the UTF-16 that PowerShell writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "{name} is neither UTF-8 nor UTF-16 with a byte order mark");
    Ok(text.into())
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        read_text(path).map(|(name, text)| Self::new(name, &text))
    }

    fn new(name: String, text: &str) -> Self {
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let is_json = text.trim_start().starts_with('{')
            && serde_json::Deserializer::from_str(&text)
                .into_iter::<IgnoredAny>()
                .all(|v| v.is_ok());
        Self { name, text, is_json }
    }

    /// What a failed `helm template` leaves must not pass for a smaller application.
    fn check_has_text(&self) -> Result<()> {
        ensure!(!self.text.trim().is_empty(), "{} is empty", self.name);
        Ok(())
    }
}

/// A folder's manifests, by name. As with kubectl, its subfolders are left alone.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|end| EXTENSIONS.iter().any(|e| end == *e))
    });
    ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json file", path.display());
    files.sort();
    Ok(files)
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            let read: Vec<_> =
                files_in(path)?.iter().map(|file| File::read(file)).collect::<Result<_>>()?;
            if let [only] = &read[..] {
                only.check_has_text()?;
            }
            files.extend(read);
        }
        Ok(Self::in_order(files))
    }

    /// From files that have been read, each with its name.
    pub fn of<'a>(files: impl IntoIterator<Item = (String, &'a [u8])>) -> Result<Self> {
        let file = |(name, bytes): (String, &[u8])| {
            let file = text_of(&name, bytes).map(|text| File::new(name, &text))?;
            file.check_has_text().map(|()| file)
        };
        files.into_iter().map(file).collect::<Result<_>>().map(Self::in_order)
    }

    fn in_order(mut files: Vec<File>) -> Self {
        files.sort_by_key(|file| !file.is_json);
        Self(files)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each file, with what must follow it.
    fn parts(&self) -> impl Iterator<Item = (&File, &'static str)> {
        let next = self.0.iter().skip(1).map(|next| if next.is_json { "" } else { "---\n" });
        self.0.iter().zip(next.chain([""]))
    }

    pub fn text(&self) -> String {
        self.parts().flat_map(|(file, after)| [&file.text, after]).collect()
    }

    /// Puts a file's name and line where the server's error has a place in the whole text.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        self.relocated(&error.to_string()).map_or(error, |message| anyhow!(message))
    }

    /// Likewise for its message, if that is about the manifests.
    pub fn relocated(&self, message: &str) -> Option<String> {
        let problem = message.strip_prefix("manifests")?.trim_start_matches([':', ' ']);
        if let [only] = &self.0[..] {
            return Some(format!("{}: {problem}", only.name));
        }
        let (_, place) = problem.strip_prefix("document ")?.split_once(", line ")?;
        let (line, rest) = place.split_at(place.find([',', ':'])?);
        let mut line: usize = line.parse().ok()?;
        for (file, after) in self.parts() {
            // An unclosed quote or bracket is noticed only where its file ends.
            let length = file.text.lines().count();
            let reach = length + after.lines().count();
            if line <= reach || self.0.last().is_some_and(|last| std::ptr::eq(last, file)) {
                return Some(format!("{}: line {}{rest}", file.name, line.min(length)));
            }
            line -= reach;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_the_whole_text_is_traced_to_its_file() {
        let files = [("a", "{}\n{}"), ("b", "{\r\n}\r\n"), ("c", "x: 1\ny: '"), ("d", "z: [")];
        let manifests = Manifests(files.map(|(name, text)| File::new(name.into(), text)).into());
        assert_eq!(manifests.text(), "{}\n{}\n{\n}\n---\nx: 1\ny: '\n---\nz: [\n");
        let places = [
            (2, "a: line 2"),
            (3, "b: line 1"),
            (6, "c: line 1"),
            (8, "c: line 2"),
            (10, "d: line 1"),
        ];
        for (line, place) in places {
            let message = format!("manifests: document 3, line {line}, kind: is missing");
            assert_eq!(manifests.relocated(&message), Some(format!("{place}, kind: is missing")));
        }
        assert_eq!(manifests.relocated("there is no pool named a"), None);
    }
}
