//! Pages of a list. A token holds the last item's key, so that changes between pages skip nothing.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use berth_model::Error;
use prost::Message;

use super::parse;

const DEFAULT_SIZE: usize = 100;
const MAX_SIZE: usize = 1000;
/// Clients refuse a message over 4 MiB unless they are told otherwise.
const MAX_BYTES: usize = 3 << 20;

/// The page that a list's request asks for. It takes the size and the token out of the request, and
/// ties the token to all that is left.
macro_rules! page {
    ($request:ident) => {{
        let size = std::mem::take(&mut $request.page_size);
        $crate::api::paging::Page::parse(size, &std::mem::take(&mut $request.page_token), &$request)
    }};
}
pub(crate) use page;

/// Where a page starts, and how long it may be.
pub(crate) struct Page<K> {
    /// The key of the last item of the page before.
    pub(crate) after: Option<K>,
    size: usize,
    /// Ties a token to the filters that it was made for.
    query: u64,
}

impl<K: FromStr> Page<K> {
    /// `query` is the request, less its size and token.
    pub(crate) fn parse(size: i32, token: &str, query: &impl Message) -> Result<Self, Error> {
        let size = match usize::try_from(size) {
            Ok(0) => DEFAULT_SIZE,
            Ok(size @ ..=MAX_SIZE) => size,
            _ => {
                return Err(Error::invalid(
                    "page_size",
                    format_args!("must be from 0 to {MAX_SIZE}"),
                ));
            }
        };
        let query = parse::digest(query);
        let key = || {
            let bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
            str::from_utf8(bytes.strip_prefix(&query.to_be_bytes())?).ok()?.parse().ok()
        };
        let foreign = || Error::invalid("page_token", "is not from this list with these filters");
        let after = (!token.is_empty()).then(|| key().ok_or_else(foreign)).transpose()?;
        Ok(Self { after, size, query })
    }

    /// How many items to fetch: one more than fits, which shows whether there is a next page.
    pub(crate) fn limit(&self) -> u64 {
        self.size as u64 + 1
    }

    /// Makes it end where the store has cut it.
    pub(crate) fn of<T>(mut self, stored: &berth_store::Page<T>) -> Self {
        if stored.is_cut {
            self.size = stored.len() - 1;
        }
        self
    }

    /// How many items to take from a list that is in memory.
    pub(crate) fn count(&self) -> usize {
        self.size + 1
    }

    /// The page's items, and the token for the next page. `key` must parse as a `K`.
    pub(crate) fn fill<T: Message>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> (Vec<T>, String) {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for item in items {
            bytes += item.encoded_len();
            if let Some(last) = page.last().filter(|_| page.len() == self.size || bytes > MAX_BYTES)
            {
                let token = [&self.query.to_be_bytes()[..], key(last).as_bytes()].concat();
                return (page, URL_SAFE_NO_PAD.encode(token));
            }
            page.push(item);
        }
        (page, String::new())
    }
}

impl Page<String> {
    /// Like [`Self::fill`], for a list that was read whole and in any order.
    pub(crate) fn cut<T: Message>(
        &self,
        all: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> (Vec<T>, String) {
        let mut rest: Vec<T> =
            all.into_iter().filter(|it| Some(&key(it)) > self.after.as_ref()).collect();
        rest.sort_by_cached_key(&key);
        self.fill(rest, key)
    }
}
