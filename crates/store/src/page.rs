//! Reads a page of rows that may each be large, without reading more than a reply can hold.

use std::ops::Deref;

use sea_orm::sea_query::Expr;
use sea_orm::{EntityTrait, QuerySelect, Select};

use crate::{Store, StoreError, in_time};

/// A page ends with the row that passes this, as stored.
const MAX_BYTES: i64 = 3 << 20;

#[derive(Debug, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Whether their size ended it before its limit. Its last item then shows that there are more.
    pub is_cut: bool,
}

impl<T> Deref for Page<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl Store {
    /// `large` names the columns that make up a row's size.
    pub(crate) async fn page<E: EntityTrait, T>(
        &self,
        query: Select<E>,
        large: &[&str],
        limit: u64,
        read: impl Fn(E::Model) -> Result<T, StoreError>,
    ) -> Result<Page<T>, StoreError> {
        // Both databases know the length of a value without reading it.
        let lengths = large.iter().map(|column| format!("COALESCE(octet_length({column}), 0)"));
        let size = Expr::cust(format!("CAST({} AS BIGINT)", Vec::from_iter(lengths).join(" + ")));
        let sizes = query.clone().select_only().expr(size).limit(limit).into_tuple::<i64>();
        let (sizes, mut total) = (in_time(sizes.all(&self.reader)).await?, 0);
        if sizes.is_empty() {
            return Ok(Page { items: Vec::new(), is_cut: false });
        }
        let passes = |size: &i64| {
            total += size;
            total > MAX_BYTES
        };
        let count = sizes.iter().position(passes).map_or(limit, |last| limit.min(last as u64 + 2));
        let rows = in_time(query.limit(count).all(&self.reader)).await?;
        let is_cut = count < limit && rows.len() as u64 == count;
        Ok(Page { items: rows.into_iter().map(read).collect::<Result<_, _>>()?, is_cut })
    }
}
