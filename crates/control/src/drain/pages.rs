//! The reply to a drain or a deletion, in as many pages as a default gRPC client needs.
//!
//! Encoded messages merge when they are joined. So each item is kept as a page that has only that
//! item, which takes a fraction of the memory and gives every page's exact size.

use berth_model::{ClusterName, Error, Reason, RequestId};
use berth_proto::v1;
use berth_scheduler::Reassignment;
use prost::Message;

use crate::{Result, messages};

/// A deletion's has the same fields.
pub type Page = v1::DrainClusterResponse;

const MAX_BYTES: usize = 4 << 20;
/// For the totals and a token.
const FOOTER_BYTES: usize = 64;

/// The call that a page answers.
#[derive(Clone, Copy, Debug)]
pub enum Paged {
    Drain,
    Deletion,
}

impl Paged {
    /// Pages after the first are stored as receipts, whose ids are their tokens.
    pub(super) fn method(self, cluster: &ClusterName) -> String {
        match self {
            Self::Drain => format!("Drain pages of {cluster}"),
            Self::Deletion => format!("Deletion pages of {cluster}"),
        }
    }
}

struct Item {
    is_placed: bool,
    bytes: Vec<u8>,
}

/// Reassignments, oldest first.
#[derive(Default)]
pub(super) struct Moves(Vec<Item>);

pub(super) struct Pages {
    pub(super) first: Page,
    pub(super) rest: Vec<(RequestId, Vec<u8>)>,
}

impl Moves {
    fn from_messages(all: impl IntoIterator<Item = v1::Reassignment>) -> Self {
        let item = |moved: v1::Reassignment| Item {
            is_placed: moved.replacement.is_some(),
            bytes: Page { reassignments: vec![moved], ..Page::default() }.encode_to_vec(),
        };
        Self(all.into_iter().map(item).collect())
    }

    pub(super) fn of(moved: &[Reassignment]) -> Self {
        Self::from_messages(moved.iter().map(messages::reassignment))
    }

    pub(super) fn planned(moved: &[Reassignment]) -> Self {
        Self::from_messages(moved.iter().map(messages::planned_reassignment))
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        Ok(Self::from_messages(messages::decode::<Page>(stored, "reply")?.reassignments))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|item| &item.bytes).copied().collect()
    }

    pub(super) fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    /// `about` has the cluster's environments and warnings.
    pub(super) fn into_pages(self, about: &Page) -> Result<Pages> {
        let count = |is_placed| {
            self.0
                .iter()
                .filter(|it| it.is_placed == is_placed)
                .count()
                .try_into()
                .unwrap_or(u32::MAX)
        };
        let totals = Some(v1::ReassignmentTotals { placed: count(true), unplaced: count(false) });
        let footer =
            |next_page_token| Page { totals, next_page_token, ..Page::default() }.encode_to_vec();
        let warnings = Page { warnings: about.warnings.clone(), ..Page::default() };
        let environments = about
            .environments
            .iter()
            .map(|it| Page { environments: vec![it.clone()], ..Page::default() });
        let item = |page: Page| Item { is_placed: false, bytes: page.encode_to_vec() };
        let mut items: Vec<_> =
            [item(warnings)].into_iter().chain(self.0).chain(environments.map(item)).collect();
        let size = items.iter().map(|item| item.bytes.len()).sum::<usize>();
        let mut limit = MAX_BYTES;
        if size + footer(String::new()).len() > MAX_BYTES {
            items.sort_by_key(|item| item.is_placed);
            limit -= FOOTER_BYTES;
        }

        let prefix =
            getrandom::u64().map_err(|error| Error::new(Reason::Internal, error.to_string()))?;
        let token = |number: usize| format!("{prefix:016x}-{number}");
        let (mut pages, mut page) = (Vec::new(), Vec::new());
        for Item { bytes, .. } in items {
            if !page.is_empty() && page.len() + bytes.len() > limit {
                page.extend(footer(token(pages.len() + 1)));
                pages.push(std::mem::take(&mut page));
            }
            page.extend(bytes);
        }
        page.extend(footer(String::new()));
        pages.push(page);
        let first = messages::decode(&pages.remove(0), "reply")?;
        let rest = (1..).map(|number| RequestId::trusted(token(number))).zip(pages).collect();
        Ok(Pages { first, rest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every third fits nowhere.
    fn pages(count: usize, padding: usize) -> Vec<Page> {
        let moved = (0..count).map(|number| v1::Reassignment {
            replacement: (number % 3 != 2).then(Default::default),
            decision_id: number.to_string(),
            message: "x".repeat(if number == 0 { padding } else { 1 << 20 }),
            ..Default::default()
        });
        let Pages { first, rest } =
            Moves::from_messages(moved).into_pages(&Page::default()).unwrap();
        let mut pages = vec![first];
        for (token, page) in rest {
            assert_eq!(token.as_str(), pages.last().unwrap().next_page_token);
            pages.push(Page::decode(&*page).unwrap());
        }
        assert!(pages.iter().all(|page| page.encoded_len() <= MAX_BYTES));
        assert_eq!(pages.last().unwrap().next_page_token, "");
        pages
    }

    fn order(pages: &[Page]) -> String {
        pages.iter().flat_map(|page| &page.reassignments).map(|it| &*it.decision_id).collect()
    }

    #[test]
    fn a_reply_is_whole_to_the_last_byte_and_beyond_it_has_the_unplaced_first() {
        let padding = 100_000 + MAX_BYTES - pages(4, 100_000)[0].encoded_len();
        let whole = pages(4, padding);
        assert_eq!((whole.len(), whole[0].encoded_len(), &*order(&whole)), (1, MAX_BYTES, "0123"));
        assert_eq!(order(&pages(4, padding + 1)), "2013");

        let long = pages(9, 0);
        assert_eq!((long.len(), &*order(&long)), (3, "258013467"));
        let totals = Some(v1::ReassignmentTotals { placed: 6, unplaced: 3 });
        assert!(long.iter().all(|page| page.totals == totals));
    }
}
